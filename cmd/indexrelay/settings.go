package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/joho/godotenv"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// parseArguments reads each setting from its flag, or else the environment, or else ./.env. An empty variable
// counts as unset.
func parseArguments(parser *kong.Kong, args []string) (*kong.Context, error) {
	if err := loadDotEnv(); err != nil {
		return nil, err
	}
	if len(args) == 0 {
		args = []string{"--help"}
	}
	trace, err := kong.Trace(parser, args)
	if err != nil {
		return nil, err
	}
	isUsed := map[string]bool{}
	for _, flag := range trace.Flags() {
		for _, name := range flag.Envs {
			isUsed[name] = true
		}
	}
	// Kong parses the variables of every command, so unset those that this command does not use.
	for _, flag := range listAllFlags(parser) {
		for _, name := range flag.Envs {
			if !isUsed[name] || os.Getenv(name) == "" {
				_ = os.Unsetenv(name) // fails only for a malformed name
			}
		}
	}
	command, err := parser.Parse(args)
	if err != nil {
		return nil, addVariableName(parser, err)
	}
	return command, nil
}

func listAllFlags(parser *kong.Kong) (flags []*kong.Flag) {
	_ = kong.Visit(parser.Model, func(node kong.Visitable, next kong.Next) error {
		if flag, ok := node.(*kong.Flag); ok {
			flags = append(flags, flag)
		}
		return next(nil)
	})
	return flags
}

// addVariableName prefixes an error that names only a flag with that flag's environment variable.
func addVariableName(parser *kong.Kong, err error) error {
	for _, flag := range listAllFlags(parser) {
		namesFlag := strings.HasPrefix(err.Error(), "--"+flag.Name+" ") || strings.HasPrefix(err.Error(), "--"+flag.Name+":")
		if namesFlag && len(flag.Envs) > 0 {
			return fmt.Errorf("%s or %w", flag.Envs[0], err)
		}
	}
	return fmt.Errorf("%w (see --help)", err)
}

func loadDotEnv() error {
	text, err := os.ReadFile(".env")
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text); err != nil {
		return fmt.Errorf(".env: %w", err)
	}
	values, err := godotenv.UnmarshalBytes(text)
	if err != nil {
		// The parser's own error quotes the rest of the file, passwords included.
		return errors.New(".env has a line that is not KEY=value, or a quote that is not closed")
	}
	for name, value := range values {
		if name != "" && os.Getenv(name) == "" {
			if err := os.Setenv(name, value); err != nil {
				return fmt.Errorf(".env: %s: %w", name, err)
			}
		}
	}
	return nil
}
