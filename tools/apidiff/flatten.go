package main

import (
	"go/token"
	"go/types"
	"strings"
)

// exportedPrefix makes a name such as engine.Report count as exported.
const exportedPrefix = "API/"

// flatten copies what other modules can see of these packages into one package.
//
// apidiff compares types from other packages by their import path alone. It would
// reject a type that moved behind an alias, and miss every later change to its fields.
// Within one package it compares their structure.
//
// An internal type without an alias cannot be named by a program, so it may be renamed.
// Its exported fields are compared, since a program can read and set them. Behind a
// pointer it is opaque, since a program cannot make one.
func flatten(module string, public []*types.Package) *types.Package {
	f := flattener{
		module: module,
		flat:   types.NewPackage(module, "api"),
		names:  map[types.Type]string{},
		copies: map[*types.Named]*types.Named{},
	}
	var exported []types.Object
	for _, p := range public {
		for _, name := range p.Scope().Names() {
			if object := p.Scope().Lookup(name); object.Exported() {
				exported = append(exported, object)
				if _, isType := object.(*types.TypeName); isType {
					f.names[types.Unalias(object.Type())] = exportedPrefix + qualified(object)
				}
			}
		}
	}
	for _, object := range exported {
		f.flat.Scope().Insert(f.object(object))
	}
	return f.flat
}

type flattener struct {
	module string
	flat   *types.Package
	names  map[types.Type]string // of the types that a program can name
	copies map[*types.Named]*types.Named
}

func qualified(object types.Object) string { return object.Pkg().Name() + "." + object.Name() }

func (f flattener) object(object types.Object) types.Object {
	name, t := exportedPrefix+qualified(object), f.copy(object.Type())
	switch object := object.(type) {
	case *types.Const:
		return types.NewConst(token.NoPos, f.flat, name, t, object.Val())
	case *types.Func:
		return types.NewFunc(token.NoPos, f.flat, name, t.(*types.Signature))
	case *types.TypeName:
		return types.NewTypeName(token.NoPos, f.flat, name, t)
	default:
		return types.NewVar(token.NoPos, f.flat, name, t)
	}
}

func (f flattener) copy(t types.Type) types.Type {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		return f.named(t)
	case *types.Pointer:
		if elem, ok := types.Unalias(t.Elem()).(*types.Named); ok && f.isHidden(elem) {
			return types.Typ[types.UnsafePointer]
		}
		return types.NewPointer(f.copy(t.Elem()))
	case *types.Slice:
		return types.NewSlice(f.copy(t.Elem()))
	case *types.Array:
		return types.NewArray(f.copy(t.Elem()), t.Len())
	case *types.Map:
		return types.NewMap(f.copy(t.Key()), f.copy(t.Elem()))
	case *types.Chan:
		return types.NewChan(t.Dir(), f.copy(t.Elem()))
	case *types.Signature:
		return f.signature(nil, t)
	case *types.Struct:
		return f.structure(t)
	case *types.Interface:
		var methods []*types.Func
		for m := range t.Methods() {
			methods = append(methods, types.NewFunc(token.NoPos, f.flat, m.Name(), f.signature(nil, m.Signature())))
		}
		return types.NewInterfaceType(methods, nil)
	default:
		return t
	}
}

func (f flattener) isOurs(t *types.Named) bool {
	return t.Obj().Pkg() != nil && strings.HasPrefix(t.Obj().Pkg().Path()+"/", f.module+"/")
}

// isHidden reports whether t is an internal type without an alias.
func (f flattener) isHidden(t *types.Named) bool {
	return f.isOurs(t) && f.names[t] == "" && strings.Contains(t.Obj().Pkg().Path()+"/", "/internal/")
}

func (f flattener) named(t *types.Named) types.Type {
	if !f.isOurs(t) {
		return t
	}
	if copied, ok := f.copies[t]; ok {
		return copied
	}
	name, ok := f.names[t]
	if !ok {
		name = qualified(t.Obj())
	}
	copied := types.NewNamed(types.NewTypeName(token.NoPos, f.flat, name, nil), nil, nil)
	f.copies[t] = copied // first, as a type may refer to itself
	copied.SetUnderlying(f.copy(t.Underlying()))
	for m := range t.Methods() {
		if m.Exported() && !f.isHidden(t) {
			var receiver types.Type = copied
			if _, ok := m.Signature().Recv().Type().(*types.Pointer); ok {
				receiver = types.NewPointer(copied)
			}
			signature := f.signature(types.NewParam(token.NoPos, f.flat, "", receiver), m.Signature())
			copied.AddMethod(types.NewFunc(token.NoPos, f.flat, m.Name(), signature))
		}
	}
	return copied
}

func (f flattener) structure(t *types.Struct) *types.Struct {
	var fields []*types.Var
	for field := range t.Fields() {
		// All that shows of a private field is whether it allows ==.
		var fieldType types.Type = types.Typ[types.Int]
		if field.Exported() || field.Embedded() {
			fieldType = f.copy(field.Type())
		} else if !types.Comparable(field.Type()) {
			fieldType = types.NewSlice(fieldType)
		}
		fields = append(fields, types.NewField(token.NoPos, f.flat, field.Name(), fieldType, field.Embedded()))
	}
	return types.NewStruct(fields, nil)
}

func (f flattener) signature(receiver *types.Var, t *types.Signature) *types.Signature {
	return types.NewSignatureType(receiver, nil, nil, f.tuple(t.Params()), f.tuple(t.Results()), t.Variadic())
}

func (f flattener) tuple(t *types.Tuple) *types.Tuple {
	var variables []*types.Var
	for v := range t.Variables() {
		variables = append(variables, types.NewParam(token.NoPos, f.flat, "", f.copy(v.Type())))
	}
	return types.NewTuple(variables...)
}
