package lance

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"lancekeeper/internal/store"
)

// Mailbox is where other machines hand one job's results to the process that
// owns the job, and learn whether it still wants them:
//
//	_lancekeeper/<tag>.job1/<unix milliseconds>.lease   empty; the owner renews it
//	_lancekeeper/<tag>.job1/closing                     empty; start no more tasks
//	_lancekeeper/<tag>.job1/<task>.result
//	data/<16 random digits><tag>-lk.lance
//
// The owner's journal has the leases, and the tag leads from them to all else.
// Removing a mailbox only ends its job, so anyone may. Its data files are for
// the owner to remove, or for a sweep that knows the owner to be gone.
type Mailbox struct {
	Tag    string
	table  *Table
	leases []string
}

const (
	mailboxesDir  = "_lancekeeper"
	mailboxSuffix = ".job1" // with the layout's version
	leaseSuffix   = ".lease"
	resultSuffix  = ".result"
	closingName   = "closing"
	tagBytes      = 8
)

var mailboxPath = regexp.MustCompile(`^` + mailboxesDir + `/([0-9a-f]{16})\` + mailboxSuffix + `(?:/|$)`)

// NewMailbox returns one for a new job. It appears with its first lease.
func (t *Table) NewMailbox() *Mailbox {
	tag := make([]byte, tagBytes)
	rand.Read(tag)
	return &Mailbox{Tag: hex.EncodeToString(tag), table: t}
}

// JoinMailbox returns a job's mailbox, and makes t's data files that job's from now on.
func (t *Table) JoinMailbox(tag string) (*Mailbox, error) {
	m := &Mailbox{Tag: tag, table: t}
	if found := mailboxPath.FindStringSubmatch(m.dir()); found == nil || found[1] != tag {
		return nil, fmt.Errorf("%q is not the tag of a job", tag)
	}
	t.fileTag, _ = hex.DecodeString(tag)
	return m, nil
}

func (m *Mailbox) dir() string { return mailboxesDir + "/" + m.Tag + mailboxSuffix }

func (m *Mailbox) resultPath(task int) string {
	return fmt.Sprintf("%s/%d%s", m.dir(), task, resultSuffix)
}

// Renew says that the owner is alive. It is for one goroutine.
func (m *Mailbox) Renew(ctx context.Context) error {
	name := fmt.Sprintf("%s/%d%s", m.dir(), time.Now().UnixMilli(), leaseSuffix)
	if err := store.WriteAll(ctx, m.table.Store, name, nil); err != nil {
		return err
	}
	// Two leases stay, as a listing can miss both a name that is removed and one that is added.
	if m.leases = append(m.leases, name); len(m.leases) <= 2 {
		return nil
	}
	oldest := m.leases[0]
	m.leases = m.leases[1:]
	return m.table.Store.Remove(ctx, oldest)
}

// AnnounceClosing asks that no more tasks be started.
func (m *Mailbox) AnnounceClosing(ctx context.Context) error {
	return store.WriteAll(ctx, m.table.Store, m.dir()+"/"+closingName, nil)
}

// Mail is what a mailbox holds.
type Mail struct {
	// Renewed is the lease's time by the owner's clock, or zero if the job is withdrawn.
	Renewed time.Time
	Closing bool
	Results []int // tasks
}

// Look returns the mailbox's contents, at the cost of one listing.
func (m *Mailbox) Look(ctx context.Context) (mail Mail, err error) {
	entries, err := m.table.Store.List(ctx, m.dir())
	for _, e := range entries {
		suffix := path.Ext(e.Name)
		switch number, err := strconv.ParseInt(strings.TrimSuffix(e.Name, suffix), 10, 64); {
		case e.Name == closingName:
			mail.Closing = true
		case err != nil:
		case suffix == resultSuffix:
			mail.Results = append(mail.Results, int(number))
		case suffix == leaseSuffix && time.UnixMilli(number).After(mail.Renewed):
			mail.Renewed = time.UnixMilli(number)
		}
	}
	slices.Sort(mail.Results)
	return mail, err
}

// Post makes a task's files durable and then leaves its result, or fails with
// fs.ErrExist. Whatever it returns, the owner may have taken the files.
func (m *Mailbox) Post(ctx context.Context, task int, result []byte) error {
	return m.table.Store.PutIfAbsent(ctx, m.resultPath(task), result)
}

// Take returns a task's result, and removes it.
func (m *Mailbox) Take(ctx context.Context, task int) ([]byte, error) {
	result, err := store.ReadAll(ctx, m.table.Store, m.resultPath(task))
	if err != nil {
		return nil, err
	}
	return result, m.table.Store.Remove(ctx, m.resultPath(task))
}

// Withdraw removes the mailbox, which ends its job.
func (m *Mailbox) Withdraw(ctx context.Context) (err error) {
	// The folder may stay if a result is being posted.
	for range 3 {
		if err = m.table.removeFolder(ctx, m.dir()); err == nil {
			break
		}
	}
	return err
}

func (t *Table) removeFolder(ctx context.Context, dir string) error {
	entries, err := t.Store.List(ctx, dir)
	for _, e := range entries {
		if err == nil {
			err = t.Store.Remove(ctx, dir+"/"+e.Name)
		}
	}
	if err != nil {
		return err
	}
	return t.Store.Remove(ctx, dir)
}

// Owns reports whether a name in DataDir is a data file of this job, or the folder of its sidecars.
func (m *Mailbox) Owns(name string) bool {
	stem := sidecarDir(name)
	return strings.HasSuffix(stem, m.Tag+"-lk") && sweepable().MatchString(DataDir+"/"+stem+".lance")
}

// files lists the job's data files and their sidecars.
func (m *Mailbox) files(ctx context.Context, wanted func(dataFile string) bool) (names []string, err error) {
	entries, err := m.table.Store.List(ctx, DataDir)
	for _, e := range entries {
		name := DataDir + "/" + e.Name
		switch {
		case !m.Owns(e.Name) || !wanted(sidecarDir(e.Name)+".lance"):
		case e.IsDir:
			sidecars, listErr := m.table.Store.List(ctx, name)
			if err = errors.Join(err, listErr); len(sidecars) == 0 {
				names = append(names, DataDir+"/"+sidecarName(e.Name, 0)) // so that the folder goes
			}
			for _, sidecar := range sidecars {
				names = append(names, name+"/"+sidecar.Name)
			}
		default:
			names = append(names, name)
		}
	}
	return names, err
}

// Discard removes the mailbox and the job's data files, except those that the owner has
// taken. The owner calls it once the job is over. What it cannot remove is left to Sweep.
func (m *Mailbox) Discard(ctx context.Context, taken map[string]bool) error {
	err := m.Withdraw(ctx)
	names, listErr := m.files(ctx, func(dataFile string) bool { return !taken[dataFile] })
	s := &sweep{table: m.table, unnamed: map[string][]string{"": names}}
	if err = errors.Join(err, listErr, s.remove(ctx)); err != nil {
		m.table.hasLeftovers.Store(true)
	}
	return err
}

// withJobFiles ends the jobs of an abandoned journal, and adds their files to it.
func (t *Table) withJobFiles(ctx context.Context, made []store.Made) ([]store.Made, error) {
	all, ended := slices.Clip(made), map[string]bool{}
	for _, line := range made {
		found := mailboxPath.FindStringSubmatch(line.Name)
		if found == nil || ended[found[1]] {
			continue
		}
		m := &Mailbox{Tag: found[1], table: t}
		ended[m.Tag] = true
		// The lease goes first, since a worker checks it after starting a file.
		if err := m.Withdraw(ctx); err != nil {
			return nil, err
		}
		names, err := m.files(ctx, func(string) bool { return true })
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			all = append(all, store.Made{Name: name, Version: line.Version})
		}
	}
	return all, nil
}

// WithdrawMailboxes removes those last renewed before a time. It is for owners
// whose journals we cannot see; their data files are left to Lance's cleanup.
func (t *Table) WithdrawMailboxes(ctx context.Context, before time.Time) error {
	entries, err := t.Store.List(ctx, mailboxesDir)
	for _, e := range entries {
		found := mailboxPath.FindStringSubmatch(mailboxesDir + "/" + e.Name)
		if found == nil {
			continue
		}
		m := &Mailbox{Tag: found[1], table: t}
		mail, failure := m.Look(ctx)
		if failure == nil && mail.Renewed.Before(before) {
			failure = m.Withdraw(ctx)
		}
		err = errors.Join(err, failure)
	}
	return err
}
