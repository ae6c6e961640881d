package main

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"lancekeeper/policy"
)

func TestWhichChangesCauseAReload(t *testing.T) {
	type user struct {
		write  func(text string)
		remove func()
		sighup func()
	}
	const long = 10 * configPoll
	for name, c := range map[string]struct {
		act  func(user)
		want []string // the workers of each load, or "refused"
	}{
		"the same text again": {func(u user) { u.write("workers: 1") }, nil},
		"an edit":             {func(u user) { u.write("workers: 2") }, []string{"2"}},
		"an edit and SIGHUP":  {func(u user) { u.write("workers: 2"); u.sighup() }, []string{"2"}},
		"a slow writer": {func(u user) {
			for _, part := range []string{"", "work", "workers: 2", "workers: 24"} {
				u.write(part)
				time.Sleep(configPoll)
			}
		}, []string{"24"}},
		"a bad file, then the old one": {func(u user) { u.write("work"); time.Sleep(long); u.write("workers: 1") }, []string{"refused", "1"}},
		"an empty file, then SIGHUP":   {func(u user) { u.write(""); time.Sleep(long); u.sighup() }, []string{"refused", "0"}},
		"no file for a moment":         {func(u user) { u.remove(); time.Sleep(configPoll); u.write("workers: 1") }, nil},
		"no file for long":             {func(u user) { u.remove(); time.Sleep(long); u.write("workers: 2") }, []string{"refused", "2"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				path, reload := filepath.Join(t.TempDir(), "config.yaml"), make(chan os.Signal, 1)
				u := user{
					write:  func(text string) { writeConfig(t, path, text) },
					remove: func() { _ = os.Remove(path) },
					sighup: func() { reload <- syscall.SIGHUP },
				}
				u.write("workers: 1")
				watch := newConfigWatch(path)
				go watch.run(t.Context(), reload)
				go func() {
					time.Sleep(configPoll / 2) // between two reads
					c.act(u)
				}()
				var got []string
				for end := time.After(3 * long); end != nil; {
					select {
					case <-end:
						end = nil
					case <-reload:
						if config, err := watch.load(func() (*policy.Config, error) { return policy.Load(path) }); err != nil {
							got = append(got, "refused")
						} else {
							got = append(got, strconv.Itoa(config.Workers))
						}
					}
				}
				if !slices.Equal(got, c.want) {
					t.Errorf("loaded %v, want %v", got, c.want)
				}
			})
		})
	}
}

func TestAWriteThatBeginsDuringTheLoadIsNotTaken(t *testing.T) {
	path, reload := filepath.Join(t.TempDir(), "config.yaml"), make(chan os.Signal, 1)
	watch := newConfigWatch(path)
	writeConfig(t, path, "workers: 24")
	watch.notice(readContents(path), reload)
	<-reload
	if _, err := watch.load(func() (*policy.Config, error) {
		writeConfig(t, path, "workers: 2")
		return policy.Load(path)
	}); err == nil {
		t.Error("half a file was taken")
	}
	writeConfig(t, path, "workers: 24")
	if watch.notice(readContents(path), reload); len(reload) == 0 {
		t.Error("the whole file was not taken")
	}
}

func writeConfig(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Error(err)
	}
}
