package ray

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// setTokens makes the working folder a new home with these files, and sets only these variables.
func setTokens(t *testing.T, variables, files map[string]string) {
	home := t.TempDir()
	t.Chdir(home)
	t.Setenv("HOME", home)
	for _, name := range []string{modeVariable, tokenVariable, tokenPathVariable} {
		t.Setenv(name, variables[name])
	}
	for name, text := range files {
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

// guarded answers as Ray's dashboard does. Without a token, its authentication is off.
func guarded(token string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch got := r.Header.Get("Authorization"); {
		case (got == "") != (token == ""):
			w.WriteHeader(http.StatusUnauthorized)
		case got != "" && got != "Bearer "+token:
			w.WriteHeader(http.StatusForbidden)
		}
	}
}

func TestToken(t *testing.T) {
	type m = map[string]string
	files := m{".ray/auth_token": " hush-home \n", "named": "hush-named\r\nmore\n", "empty": "\n"}
	for name, c := range map[string]struct {
		variables, files m
		cluster          string
		want             string // in the error
	}{
		"the variable comes first": {m{tokenVariable: "hush\n", tokenPathVariable: "named"}, files, "hush", ""},
		"then the named file":      {m{tokenPathVariable: "named"}, files, "hush-named", ""},
		"then the home folder":     {nil, files, "hush-home", ""},
		"none is needed":           {nil, nil, "", ""},
		"none is to be sent":       {m{modeVariable: "Disabled", tokenVariable: "hush"}, files, "", ""},

		"the named file is missing": {m{tokenPathVariable: "hush"}, files, "hush-home", "RAY_AUTH_TOKEN_PATH must name a file with Ray's token: no such file"},
		"the named file is empty":   {m{tokenPathVariable: "empty"}, files, "hush-home", "first line is empty"},
		"none is found":             {nil, nil, "hush", "set RAY_AUTH_TOKEN to its token, or put that in ~/.ray/auth_token"},
		"it is held back":           {m{modeVariable: "disabled"}, files, "hush-home", "none is sent while RAY_AUTH_MODE=disabled"},
		"it is another cluster's":   {nil, files, "hush", "/.ray/auth_token is not its own"},
		"the cluster takes none":    {m{tokenVariable: "hush"}, nil, "", "set RAY_AUTH_MODE=disabled"},
	} {
		t.Run(name, func(t *testing.T) {
			setTokens(t, c.variables, c.files)
			err := clientOf(t, guarded(c.cluster)).Stop(t.Context(), "id")
			if text := fmt.Sprint(err); (err == nil) != (c.want == "") || !strings.Contains(text, c.want) || strings.Contains(text, "hush") {
				t.Errorf("got %v", err)
			}
		})
	}
}
