package ray

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
)

// These are the variables that Ray's own clients read.
const (
	modeVariable      = "RAY_AUTH_MODE"
	tokenVariable     = "RAY_AUTH_TOKEN"
	tokenPathVariable = "RAY_AUTH_TOKEN_PATH"
)

// token is the credential that a request carries, if any. Only its source may be printed.
type token struct {
	value  string
	source string // a variable or a file
}

// findToken looks where Ray's clients do, in their order. It is called for each
// request, so that a daemon follows a file whose token is replaced.
func findToken() (token, error) {
	if isAuthDisabled() {
		return token{}, nil
	}
	if value := strings.TrimSpace(os.Getenv(tokenVariable)); value != "" {
		return token{value, tokenVariable}, nil
	}
	if path := os.Getenv(tokenPathVariable); path != "" {
		found, err := readToken(path)
		if err != nil {
			// The error leaves out the path, which may be the token itself in the wrong variable.
			return token{}, fmt.Errorf("%s must name a file with Ray's token: %w", tokenPathVariable, err)
		}
		return found, nil
	}
	if home, err := os.UserHomeDir(); err == nil {
		if found, err := readToken(filepath.Join(home, ".ray", "auth_token")); err == nil {
			return found, nil
		}
	}
	return token{}, nil // the cluster may need none
}

func isAuthDisabled() bool { return strings.EqualFold(os.Getenv(modeVariable), "disabled") }

// readToken takes a file's first line. Its errors leave out the path.
func readToken(path string) (token, error) {
	data, err := os.ReadFile(path)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return token{}, failure.Err
	}
	line, _, _ := strings.Cut(string(data), "\n")
	if line = strings.TrimSpace(line); line == "" {
		return token{}, errors.New("its first line is empty")
	}
	return token{line, path}, nil
}

// advice says what to do about a 401 or 403. Ray answers 403 to a wrong token, and
// 401 both to a missing one and to any token if its authentication is off.
func (t token) advice(status int) string {
	const getIt = "`ray get-auth-token` prints it on the head node"
	switch {
	case isAuthDisabled():
		return fmt.Sprintf("it needs a token, and none is sent while %s=disabled; unset that", modeVariable)
	case t.value == "":
		return fmt.Sprintf("set %s to its token, or put that in ~/.ray/auth_token or in a file that %s names; %s", tokenVariable, tokenPathVariable, getIt)
	case status == http.StatusUnauthorized:
		return fmt.Sprintf("it was sent the token in %s, and refuses any if its authentication is off; in that case set %s=disabled", t.source, modeVariable)
	}
	return fmt.Sprintf("the token in %s is not its own; %s", t.source, getIt)
}
