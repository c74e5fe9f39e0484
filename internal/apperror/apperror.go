// Package apperror has the two kinds of error that an operator must resolve, and that no retry does.
package apperror

import "fmt"

// ConfigError says that a setting or argument is invalid, or does not match the database or a
// server. Its text names the setting or command that resolves it.
type ConfigError struct{ Err error }

func (e *ConfigError) Error() string { return e.Err.Error() }
func (e *ConfigError) Unwrap() error { return e.Err }

// NewConfigError formats a *ConfigError as fmt.Errorf does.
func NewConfigError(format string, args ...any) error {
	return &ConfigError{fmt.Errorf(format, args...)}
}

// WrapConfigError returns err as a *ConfigError, or nil for nil.
func WrapConfigError(err error) error {
	if err == nil {
		return nil
	}
	return &ConfigError{err}
}

// PreconditionError says that the data is not in the state that a command requires or checks for.
type PreconditionError struct{ Err error }

func (e *PreconditionError) Error() string { return e.Err.Error() }
func (e *PreconditionError) Unwrap() error { return e.Err }

// NewPreconditionError formats a *PreconditionError as fmt.Errorf does.
func NewPreconditionError(format string, args ...any) error {
	return &PreconditionError{fmt.Errorf(format, args...)}
}
