// Package fault classes the two ways in which a table's contents stop us.
// Neither goes away on a retry, unlike an I/O error.
package fault

import (
	"errors"
	"fmt"

	"lancekeeper/internal/store"
)

var (
	// ErrCorrupt marks bytes that break the format's own rules.
	ErrCorrupt = errors.New("damaged")
	// ErrUnsupported marks something valid whose meaning we cannot prove.
	ErrUnsupported = errors.New("unsupported")
)

// Corruptf returns an error that matches ErrCorrupt.
func Corruptf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrCorrupt, fmt.Errorf(format, args...))
}

// Unsupportedf returns an error that matches ErrUnsupported.
func Unsupportedf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrUnsupported, fmt.Errorf(format, args...))
}

// Refusedf is Unsupportedf for a message that needs no prefix.
func Refusedf(format string, args ...any) error { return refusal(fmt.Sprintf(format, args...)) }

type refusal string

func (r refusal) Error() string      { return string(r) }
func (refusal) Is(target error) bool { return target == ErrUnsupported }

// IsRefusal reports whether err is of either class. A file that is too large is unsupported.
func IsRefusal(err error) bool {
	return errors.Is(err, ErrCorrupt) || errors.Is(err, ErrUnsupported) || errors.Is(err, store.ErrTooLarge)
}
