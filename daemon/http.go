package daemon

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"lancekeeper/daemon/internal/statuspage"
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

// guardHost has a loopback listener answer only under a loopback name. Otherwise a web
// site could point its own name at 127.0.0.1, and read the answer through a browser.
func guardHost(listener net.Addr, next http.Handler) http.Handler {
	if tcp, ok := listener.(*net.TCPAddr); ok && !tcp.IP.IsLoopback() {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := (&url.URL{Host: r.Host}).Hostname()
		if !strings.EqualFold(host, "localhost") && !net.ParseIP(host).IsLoopback() {
			http.Error(w, "this listener is on loopback, so ask for it as localhost or by a loopback address", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (d *daemon) serveHTTP(ctx context.Context, address string) (stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	routes := http.NewServeMux()
	current := func() statuspage.Status { return d.status.snapshot(time.Now()) }
	routes.Handle("GET /{$}", guardHost(listener.Addr(), statuspage.HTML(current)))
	routes.Handle("GET /status", guardHost(listener.Addr(), statuspage.JSON(current)))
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
