package ray

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

func clientOf(t *testing.T, handler http.HandlerFunc) Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return Client{server.URL}
}

func answering(code int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/login")
		w.WriteHeader(code)
		fmt.Fprint(w, body)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q", err, part)
	}
}

func TestProgramIsUploadedOnce(t *testing.T) {
	setTokens(t, map[string]string{tokenVariable: "secret"}, nil)
	packages := map[string][]string{}
	var submitted struct {
		ID          string `json:"submission_id"`
		Environment struct {
			Folder  string   `json:"working_dir"`
			Modules []string `json:"py_modules"`
		} `json:"runtime_env"`
	}
	uploads := 0
	c := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		uri := "gcs://" + strings.TrimPrefix(r.URL.Path, "/api/packages/gcs/")
		switch {
		case r.Header.Get("Authorization") != "Bearer secret":
			w.WriteHeader(http.StatusUnauthorized)
		case r.Method == http.MethodPost:
			submitted.Environment.Modules = nil
			_ = json.Unmarshal(body, &submitted)
			fmt.Fprint(w, "{}")
		case r.Method == http.MethodPut:
			uploads++
			archive, _ := zip.NewReader(bytes.NewReader(body), int64(len(body)))
			for _, f := range archive.File {
				packages[uri] = append(packages[uri], f.Name)
			}
		case packages[uri] == nil:
			w.WriteHeader(http.StatusNotFound)
		}
	})
	for i, step := range []struct {
		binary           string
		uploads, modules int
	}{{"", 2, 1}, {"", 3, 1}, {"/usr/bin/lancekeeper", 4, 0}} {
		if _, err := c.Submit(t.Context(), fmt.Sprint(i), Job{Binary: step.binary}, nil); err != nil {
			t.Fatal(err)
		}
		environment := submitted.Environment
		if uploads != step.uploads || len(environment.Modules) != step.modules || submitted.ID != fmt.Sprint(i) ||
			!slices.Contains(packages[environment.Folder], "job.json") ||
			step.modules > 0 && !slices.Contains(packages[environment.Modules[0]], "lancekeeper_binary/lancekeeper") {
			t.Errorf("job %d: %d uploads, %+v, %v", i, uploads, submitted, packages)
		}
	}
}

func TestSubmitSaysWhatIsWrong(t *testing.T) {
	setTokens(t, map[string]string{tokenVariable: "secret"}, nil)
	hangUp := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	atSubmission := func(handler http.HandlerFunc) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				handler(w, r)
			}
		}
	}
	for _, c := range []struct {
		handler http.HandlerFunc
		want    string
		mayRun  bool
	}{
		{hangUp, "cannot reach the Ray cluster at http://127.0.0.1:", false},
		{answering(403, ""), "the token in RAY_AUTH_TOKEN", false},
		{answering(404, ""), "must be that of Ray's dashboard", false},
		{answering(302, ""), "302 Found; ray.address", false},
		{answering(200, "<html>"), "something else than JSON", true},
		{atSubmission(hangUp), "cannot reach", true},
		{atSubmission(answering(500, "Traceback\n  ...\nValueError: no agent\n")), "500 Internal Server Error: ValueError: no agent", true},
		{atSubmission(answering(503, strings.Repeat("x", 2<<20))), "503", true},
	} {
		mayRun, err := clientOf(t, c.handler).Submit(t.Context(), "id", Job{Binary: "lancekeeper"}, nil)
		wantError(t, err, c.want)
		if text := fmt.Sprint(err); mayRun != c.mayRun || len(text) > 1000 || strings.Contains(text, "secret") {
			t.Errorf("%s: mayRun is %t after %.1100s", c.want, mayRun, text)
		}
	}
}

func TestStatus(t *testing.T) {
	for body, want := range map[string]string{
		`{"status": "PENDING"}`:   "false <nil>",
		`{"status": "RUNNING"}`:   "false <nil>",
		`{"status": "SUCCEEDED"}`: "true <nil>",
		`{"status": "STOPPED"}`:   "true someone has stopped it",
		`{"status": "FAILED", "message": "logs:\nlancekeeper gives up: no GPU\nnoise\n"}`: "true no GPU",
		`{"status": "FAILED", "message": "logs:\nsh: python: not found\n"}`:               "true sh: python: not found",
	} {
		status, err := clientOf(t, answering(200, body)).Status(t.Context(), "id")
		if got := fmt.Sprint(status.Ended, status.Failure); err != nil || got != want {
			t.Errorf("%s: got %s, %v", body, got, err)
		}
	}
	_, err := clientOf(t, answering(200, `{"status": "NEW"}`)).Status(t.Context(), "id")
	wantError(t, err, `the status "NEW"`)
	if _, err := clientOf(t, answering(404, "")).Status(t.Context(), "id"); !errors.Is(err, ErrUnknown) {
		t.Errorf("an unknown job: %v", err)
	}
	if !bytes.Contains(driverSource, []byte(failurePrefix)) {
		t.Error("the driver ends with another prefix")
	}
}

func TestStop(t *testing.T) {
	if err := clientOf(t, answering(404, "")).Stop(t.Context(), "id"); err != nil {
		t.Errorf("an unknown job: %v", err)
	}
	wantError(t, clientOf(t, answering(500, "no agent")).Stop(t.Context(), "id"), "no agent")
	ctx, cancel := context.WithCancel(t.Context())
	hanging := clientOf(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	if err := hanging.Stop(ctx, "id"); !errors.Is(err, context.Canceled) {
		t.Errorf("a cluster that hangs: %v", err)
	}
}

func TestServeAnswersEachLineAndEndsWithItsInput(t *testing.T) {
	in, requests := io.Pipe()
	go func() {
		fmt.Fprint(requests, "good\nbad\nhopeless\n")
		fmt.Fprint(requests, "slow\n")
	}()
	var out strings.Builder
	err := Serve(t.Context(), in, &out, func(ctx context.Context, line []byte) error {
		switch string(line) {
		case "bad\n":
			return errors.New("disk\nfull")
		case "hopeless\n":
			return PermanentError{errors.New("no table")}
		case "slow\n":
			_ = requests.Close()
			<-ctx.Done()
		}
		return nil
	})
	want := `{"error":"","hopeless":false}
{"error":"disk\nfull","hopeless":false}
{"error":"no table","hopeless":true}
`
	if err != nil || out.String() != want {
		t.Errorf("got %v and\n%s", err, out.String())
	}
}
