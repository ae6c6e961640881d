package daemon

import (
	"fmt"
	"log/slog"
	"time"

	sd "github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sys/unix"
)

// systemd speaks sd_notify. Outside a Type=notify unit it does nothing.
type systemd struct{ log *slog.Logger }

func (s systemd) notify(message string) {
	if _, err := sd.SdNotify(false, message); err != nil {
		s.log.Warn("cannot notify systemd", "message", message, "error", err)
	}
}

func (s systemd) ready()    { s.notify(sd.SdNotifyReady) }
func (s systemd) alive()    { s.notify(sd.SdNotifyWatchdog) }
func (s systemd) stopping() { s.notify(sd.SdNotifyStopping) }

// reloading carries the time, by which Type=notify-reload matches it to its signal.
func (s systemd) reloading() {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
	s.notify(fmt.Sprintf("%s\nMONOTONIC_USEC=%d", sd.SdNotifyReloading, now.Nano()/1000))
}

// watchdogPeriod is how often to call alive, or 0 if nobody is waiting for it.
func (s systemd) watchdogPeriod() time.Duration {
	limit, err := sd.SdWatchdogEnabled(false)
	if err != nil {
		s.log.Warn("cannot read the watchdog's settings", "error", err)
	}
	return limit / 3
}
