// Serve runs the test server for the Python tests and benchmarks. It prints its
// clients' environment, and then answers a line of JSON for each that it reads.
package main

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"os"
	"regexp"
	"sync/atomic"
	"time"

	"lancekeeper/internal/store/s3test"
)

// order replaces the last one.
type order struct {
	DelayMS int `json:"delay_ms"`
	// Requests whose description matches Stall get no answer, and do nothing.
	Stall            string `json:"stall"`
	IgnoreConditions bool   `json:"ignore_conditions"`
	// Those that match Deny are refused, in words that quote their token.
	Deny string `json:"deny"`
}

func main() {
	if err := serve(); err != nil {
		log.Fatal(err)
	}
}

func serve() error {
	var server *s3test.Server
	if program := os.Getenv(s3test.MinIOVariable); program == "" {
		server = s3test.Start()
	} else {
		minio, err := s3test.StartMinIO(program)
		if err != nil {
			return err
		}
		defer minio.Close()
		server = minio.Proxy()
	}
	orders, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	var stalled atomic.Int64
	for reply := any(server.Environment()); replies.Encode(reply) == nil; {
		var o order
		if err := orders.Decode(&o); err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		stall, deny := regexp.MustCompile(o.Stall), regexp.MustCompile(o.Deny)
		server.SetHook(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			time.Sleep(time.Duration(o.DelayMS) * time.Millisecond)
			if o.IgnoreConditions {
				r.Header.Del("If-None-Match")
			}
			if o.Deny != "" && deny.MatchString(s3test.Describe(r)) {
				s3test.Refuse(w, r, http.StatusForbidden, "AccessDenied", "for "+r.Header.Get("X-Amz-Security-Token"))
				return
			}
			if o.Stall == "" || !stall.MatchString(s3test.Describe(r)) {
				next.ServeHTTP(w, r)
				return
			}
			_, _ = io.Copy(io.Discard, r.Body)
			stalled.Add(1)
			defer stalled.Add(-1)
			<-r.Context().Done()
		})
		reply = map[string]any{"requests": append([]string{}, server.Requests()...), "stalled": stalled.Load()}
	}
	return nil
}
