package daemon

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const heartbeatPeriod = 5 * time.Second

// health is the scheduler's state as the HTTP probes report it.
type health struct {
	ready    atomic.Bool
	lastBeat atomic.Pointer[time.Time]
}

func (h *health) beat() { h.lastBeat.Store(new(time.Now())) }

func (h *health) alive() bool { return time.Since(*h.lastBeat.Load()) < 6*heartbeatPeriod }

func probe(ok func() bool, otherwise string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if !ok() {
			http.Error(w, otherwise, http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	}
}

func (d *daemon) serveHTTP(ctx context.Context, address string) (stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(d.metrics.registry, promhttp.HandlerOpts{}))
	routes.Handle("GET /healthz", probe(d.health.alive, "the scheduler is stuck"))
	routes.Handle("GET /readyz", probe(d.health.ready.Load, "starting or stopping"))
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute}
	d.Log.Info("listening", "address", listener.Addr().String())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			d.Log.Error("the HTTP listener has failed", "error", err)
		}
	}()
	return func() {
		_ = server.Close()
		<-done
	}, nil
}
