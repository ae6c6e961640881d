package source

import (
	"errors"
	"fmt"
	"strconv"

	"lancekeeper/internal/arrays"
)

// ErrInput marks every error that is the source's fault, unlike an I/O error.
var ErrInput = errors.New("bad input")

type inputError struct{ error }

func (inputError) Is(target error) bool { return target == ErrInput }
func (e inputError) Unwrap() error      { return e.error }

func inputErrorf(format string, args ...any) error { return inputError{fmt.Errorf(format, args...)} }

// quote shows a value in a message, cut short.
func quote(text string) string {
	const longest = 60
	if len(text) > longest {
		return fmt.Sprintf("%.*q…", longest, text)
	}
	return strconv.Quote(text)
}

// guard turns a panic into an error: arrow-go trusts a file's offsets and lengths.
func guard(decode func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = inputErrorf("the data is damaged: %w", arrays.DecodingPanic(p))
		}
	}()
	return decode()
}
