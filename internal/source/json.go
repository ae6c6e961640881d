package source

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"lancekeeper/internal/expr/jsonb"
)

// JSON is walked as text, so that numbers keep their digits, repeated keys are
// seen, and Python's NaN and Infinity read.

const maxJSONDepth = 64

// jsonVisitor gets the text of each item of an array, or member of an object.
type jsonVisitor func(key, value string) error

func skipSpace(text string) string {
	for text != "" && (text[0] == ' ' || text[0] == '\t' || text[0] == '\r' || text[0] == '\n') {
		text = text[1:]
	}
	return text
}

func checkJSON(text string) error { return walkJSON(text, nil) }

// walkJSON checks that text is one value, and visits its children.
func walkJSON(text string, visit jsonVisitor) error {
	rest, err := skipJSON(skipSpace(text), 0, visit)
	if err == nil && skipSpace(rest) != "" {
		return unexpectedJSON(skipSpace(rest))
	}
	return err
}

func unexpectedJSON(rest string) error {
	if rest == "" {
		return errors.New("the JSON ends too early")
	}
	return fmt.Errorf("the JSON is malformed at %s", quote(rest))
}

// skipJSON returns what follows the value at the start of text.
func skipJSON(text string, depth int, visit jsonVisitor) (rest string, err error) {
	switch {
	case text == "":
		return "", unexpectedJSON(text)
	case text[0] == '[' || text[0] == '{':
		return skipChildren(text, depth, visit)
	case text[0] == '"':
		for i := 1; i < len(text); i++ {
			switch text[i] {
			case '\\':
				i++
			case '"':
				return text[i+1:], nil
			}
		}
		return "", unexpectedJSON("")
	}
	end := 0
	for end < len(text) && text[end] > ' ' && text[end] != ',' && text[end] != ']' && text[end] != '}' {
		end++
	}
	if word := text[:end]; word != "null" && word != "true" && word != "false" && numberFormOf(word) == notNumber {
		return "", unexpectedJSON(text)
	}
	return text[end:], nil
}

func skipChildren(text string, depth int, visit jsonVisitor) (rest string, err error) {
	if depth == maxJSONDepth {
		return "", fmt.Errorf("the JSON is nested more than %d deep", maxJSONDepth)
	}
	isObject, closer := text[0] == '{', "]"
	if isObject {
		closer = "}"
	}
	if text = skipSpace(text[1:]); strings.HasPrefix(text, closer) {
		return text[1:], nil
	}
	for {
		var key string
		if isObject {
			if key, text, err = cutKey(text); err != nil {
				return "", err
			}
		}
		if rest, err = skipJSON(text, depth+1, nil); err == nil && visit != nil {
			err = visit(key, text[:len(text)-len(rest)])
		}
		switch rest = skipSpace(rest); {
		case err != nil:
			return "", err
		case strings.HasPrefix(rest, closer):
			return rest[1:], nil
		case !strings.HasPrefix(rest, ","):
			return "", unexpectedJSON(rest)
		}
		text = skipSpace(rest[1:])
	}
}

func cutKey(text string) (key, rest string, err error) {
	if !strings.HasPrefix(text, `"`) {
		return "", "", unexpectedJSON(text)
	}
	if rest, err = skipJSON(text, 0, nil); err != nil {
		return "", "", err
	}
	key, err = unquoteJSON(text[:len(text)-len(rest)])
	if rest = skipSpace(rest); !strings.HasPrefix(rest, ":") {
		return "", "", unexpectedJSON(rest)
	}
	return key, skipSpace(rest[1:]), err
}

func unquoteJSON(quoted string) (string, error) {
	if !utf8.ValidString(quoted) {
		return "", errNotUTF8
	}
	if !strings.Contains(quoted, `\`) {
		return quoted[1 : len(quoted)-1], nil
	}
	var text string
	if err := json.Unmarshal([]byte(quoted), &text); err != nil {
		return "", err
	}
	// encoding/json puts U+FFFD for half a surrogate pair.
	if n := strings.Count(text, "\ufffd"); n > 0 && n > strings.Count(quoted, "\ufffd")+strings.Count(strings.ToLower(quoted), `\ufffd`) {
		return "", fmt.Errorf("%s holds half a character", quote(quoted))
	}
	return text, nil
}

// addJSON takes the text of one well-formed value. As text, anything but a
// string keeps its JSON spelling.
func (b *builder) addJSON(value string) error {
	switch {
	case value == "null", b.isKey && IsMissingKey(value): // Python writes NaN
		return b.addNull()
	case value[0] == '"':
		text, err := unquoteJSON(value)
		if err != nil {
			return err
		}
		return b.addText(text)
	case b.isKey && b.isText() && strings.HasSuffix(value, ".0"): // pandas' integer beside a missing one
		number, _ := strconv.ParseFloat(value, 64)
		return b.addFloat(number, doubleBits)
	case b.isText(), b.isJSON:
		return b.addText(value)
	case value[0] == '{':
		return b.addJSONObject(value)
	case value[0] == '[' && arrow.IsListLike(b.id):
		before := b.children[0].rows
		if err := walkJSON(value, func(_, item string) error { return b.children[0].addJSON(item) }); err != nil {
			return err
		}
		return b.endList(b.children[0].rows - before)
	case value == "true" || value == "false":
		return b.addBool(value == "true")
	case value[0] != '[' && b.isNumeric():
		return b.addNumberText(value)
	}
	return b.refuse(quote(value))
}

// addDocument stores text in a JSON column, in Lance's binary form.
func (b *builder) addDocument(text string) error {
	document, err := jsonb.Parse(text)
	if err != nil {
		return fmt.Errorf("%s cannot become JSON: %w", quote(text), err)
	}
	b.data = document.AppendDocument(b.data)
	b.endRow(true)
	return nil
}

func (b *builder) addJSONObject(object string) error {
	switch {
	case b.isBlob:
		parts := newBlobParts()
		if err := parts.addJSONMembers(object); err != nil {
			return err
		}
		return parts.moveTo(b)
	case b.id == arrow.STRUCT:
		if err := b.addJSONMembers(object); err != nil {
			return err
		}
		return b.endStruct()
	case b.id != arrow.MAP:
		return b.refuse(quote(object))
	}
	entry := b.children[0]
	err := walkJSON(object, func(key, value string) error {
		if err := errors.Join(entry.children[0].addText(key), entry.children[1].addJSON(value)); err != nil {
			return err
		}
		return entry.endStruct()
	})
	b.endRow(true)
	return err
}

func (b *builder) addJSONMembers(object string) error {
	return walkJSON(object, func(key, value string) error {
		member, err := b.member(key)
		if err != nil {
			return err
		}
		return member.addJSON(value)
	})
}
