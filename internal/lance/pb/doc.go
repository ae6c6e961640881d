// Package pb holds the protobuf messages of the Lance format that we use.
//
// Only field numbers are shared with Lance. A field that is not declared here
// survives a commit as an unknown field, provided that its message is cloned
// and edited, never rebuilt.
package pb

//go:generate go run -C ../../../tools/protogen . ../../internal/lance/pb
