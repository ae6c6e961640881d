// Command apidiff fails if a program that was written against a release would
// no longer compile against the checkout.
//
//	go run . CHECKOUT COMMIT
package main

import (
	"bytes"
	"errors"
	"fmt"
	"go/types"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

// released are the packages that other modules may import.
var released = []string{"./daemon", "./engine", "./policy", "./seed", "./watcher"}

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: apidiff CHECKOUT COMMIT")
		os.Exit(2)
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "apidiff:", err)
		os.Exit(1)
	}
}

func run(checkout, commit string) error {
	release, err := os.MkdirTemp("", "release-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(release)
	if err := extract(checkout, commit, release); err != nil {
		return err
	}
	changes, err := incompatibleChanges(release, checkout, released...)
	if err != nil {
		return err
	}
	if len(changes) > 0 {
		return fmt.Errorf("these changes break programs written against %s:\n  %s", commit, strings.Join(changes, "\n  "))
	}
	return nil
}

// extract writes a commit's files into dir.
func extract(checkout, commit, dir string) error {
	git := exec.Command("git", "-C", checkout, "archive", commit)
	var stderr bytes.Buffer
	git.Stderr = &stderr
	archive, err := git.Output()
	if err != nil {
		return fmt.Errorf("cannot read the release %s from git history: %w: %s\n"+
			"In a shallow clone, run `git fetch --unshallow`. A copy without history cannot run this check: use a full clone",
			commit, err, bytes.TrimSpace(stderr.Bytes()))
	}
	tar := exec.Command("tar", "-x", "-C", dir)
	tar.Stdin, tar.Stderr = bytes.NewReader(archive), os.Stderr
	return tar.Run()
}

// incompatibleChanges compares the same packages in two copies of a module.
func incompatibleChanges(oldDir, newDir string, patterns ...string) ([]string, error) {
	before, err := load(oldDir, patterns)
	if err != nil {
		return nil, err
	}
	after, err := load(newDir, patterns)
	if err != nil {
		return nil, err
	}
	var changes []string
	for _, change := range apidiff.Changes(before, after).Changes {
		if !change.Compatible {
			changes = append(changes, strings.ReplaceAll(change.Message, exportedPrefix, ""))
		}
	}
	return changes, nil
}

func load(dir string, patterns []string) (*types.Package, error) {
	loaded, err := packages.Load(&packages.Config{Dir: dir, Mode: packages.NeedName | packages.NeedTypes | packages.NeedModule}, patterns...)
	if err != nil {
		return nil, err
	}
	var public []*types.Package
	for _, p := range loaded {
		for _, problem := range p.Errors {
			err = errors.Join(err, problem)
		}
		public = append(public, p.Types)
	}
	if err != nil {
		return nil, fmt.Errorf("loading %s: %w", dir, err)
	}
	return flatten(loaded[0].Module.Path, public), nil
}
