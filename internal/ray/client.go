// Package ray runs a job's tasks on a Ray cluster, through its Jobs API. It
// knows nothing of what is in them.
package ray

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// Client speaks to one cluster.
type Client struct {
	// Address is that of the dashboard, without a trailing slash.
	Address string
}

// ErrUnknown is the cluster's answer about a job that it does not have.
var ErrUnknown = errors.New("404 Not Found")

const (
	requestTimeout = 30 * time.Second
	uploadTimeout  = 10 * time.Minute
	mostReplyBytes = 1 << 20
)

// A redirect leads to a login page at best, and would turn a POST into a GET.
var httpClient = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// call decodes the answer into reply, unless that is nil.
func (c Client) call(ctx context.Context, method, path string, body []byte, reply any) error {
	timeout := requestTimeout
	if method == http.MethodPut {
		timeout = uploadTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, c.Address+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	if method == http.MethodPost {
		request.Header.Set("Content-Type", "application/json")
	}
	token, err := findToken()
	if err != nil {
		return err
	}
	if token.value != "" {
		request.Header.Set("Authorization", "Bearer "+token.value)
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return c.unreachable(err)
	}
	defer func() { _ = response.Body.Close() }() // read only
	answer, err := io.ReadAll(io.LimitReader(response.Body, mostReplyBytes))
	switch code := response.StatusCode; {
	case err != nil:
		return c.unreachable(err)
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return fmt.Errorf("the Ray cluster at %s answered %s: %s", c.Address, response.Status, token.advice(code))
	case code == http.StatusNotFound:
		return c.notAnAPI(ErrUnknown)
	case code/100 == 3 || code == http.StatusMethodNotAllowed:
		return c.notAnAPI(errors.New(response.Status))
	case code != http.StatusOK:
		return fmt.Errorf("the Ray cluster at %s answered %s: %s", c.Address, response.Status, lastLine(string(answer)))
	case reply != nil && json.Unmarshal(answer, reply) != nil:
		return c.notAnAPI(errors.New("something else than JSON"))
	}
	return nil
}

func (c Client) unreachable(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err // without the path, so that the error is the same each time
	}
	return fmt.Errorf("cannot reach the Ray cluster at %s: %w; start it, or correct ray.address", c.Address, err)
}

func (c Client) notAnAPI(answer error) error {
	return fmt.Errorf("%s answered %w; ray.address must be that of Ray's dashboard", c.Address, answer)
}

// lastLine returns the line in which a Python traceback gives its cause.
func lastLine(text string) string {
	const most = 600
	text = strings.TrimSpace(text)
	text = text[strings.LastIndexByte(text, '\n')+1:]
	return strings.ToValidUTF8(text[:min(len(text), most)], "")
}

// Status is where a job stands.
type Status struct {
	Ended bool
	// Failure is nil unless the job has ended without running all its tasks.
	Failure error
}

// failurePrefix starts the driver's last line. See driver.py.
const failurePrefix = "lancekeeper gives up: "

// Status fails with ErrUnknown if the cluster has no such job.
func (c Client) Status(ctx context.Context, id string) (Status, error) {
	var reply struct{ Status, Message string }
	if err := c.call(ctx, http.MethodGet, "/api/jobs/"+id, nil, &reply); err != nil {
		return Status{}, err
	}
	switch reply.Status {
	case "PENDING", "RUNNING":
		return Status{}, nil
	case "SUCCEEDED":
		return Status{Ended: true}, nil
	case "STOPPED":
		return Status{true, errors.New("someone has stopped it")}, nil
	case "FAILED":
		if at := strings.LastIndex(reply.Message, failurePrefix); at >= 0 {
			reply.Message, _, _ = strings.Cut(reply.Message[at+len(failurePrefix):], "\n")
		}
		return Status{true, errors.New(lastLine(reply.Message))}, nil
	}
	return Status{}, c.notAnAPI(fmt.Errorf("with the status %q", lastLine(reply.Status)))
}

// Stop asks for a job's end. It succeeds if there is no such job.
func (c Client) Stop(ctx context.Context, id string) error {
	if err := c.call(ctx, http.MethodPost, "/api/jobs/"+id+"/stop", nil, nil); !errors.Is(err, ErrUnknown) {
		return err
	}
	return nil
}
