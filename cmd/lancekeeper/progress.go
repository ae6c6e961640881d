package main

import (
	"io"
	"os"
	"path"
	"sync"
	"sync/atomic"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"
)

// progressBar counts rows over all tables. It appears with the first planned
// row, and only on a terminal.
type progressBar struct {
	terminal io.Writer // nil if there is none

	table atomic.Pointer[string] // the one last started; the bar reads it as it draws

	mu       sync.Mutex
	planned  int64
	progress *mpb.Progress
	bar      *mpb.Bar
}

func newProgressBar(w io.Writer) *progressBar {
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		return &progressBar{terminal: w}
	}
	return &progressBar{}
}

// of returns the progress function for a table's pass.
func (p *progressBar) of(table string) func(planned, done int64) {
	if p.terminal == nil {
		return nil
	}
	return func(planned, done int64) { p.advance(table, planned, done) }
}

func (p *progressBar) advance(table string, planned, done int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if planned > 0 {
		p.table.Store(new(printable(path.Base(table))))
	}
	if p.bar == nil {
		if planned == 0 {
			return
		}
		p.progress = mpb.New(mpb.WithOutput(p.terminal), mpb.WithWidth(40))
		p.bar = p.progress.AddBar(0,
			mpb.PrependDecorators(decor.Any(func(s decor.Statistics) string {
				return *p.table.Load() + ": " + grouped(s.Current) + " of " + count(s.Total, "row")
			})),
			mpb.AppendDecorators(decor.Percentage(), decor.OnComplete(decor.AverageETA(decor.ET_STYLE_GO, decor.WCSyncSpace), "")))
	}
	if planned != 0 {
		p.planned += planned
		p.bar.SetTotal(p.planned, false)
	}
	p.bar.IncrInt64(done)
}

func (p *progressBar) close() {
	if p.bar != nil {
		p.bar.SetTotal(-1, true)
		p.progress.Wait()
	}
}
