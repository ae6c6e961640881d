package lance

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"lancekeeper/internal/store"
)

// Where listings have no order, Lance's writers keep the newest version number
// in a hint file, and trust it when they commit. If the hint is stale and cleanup
// has removed the versions after a writer's own, that writer commits below the
// head and its write is lost. Without a hint, Lance lists the versions.
//
// So a commit removes the hint before it claims its version, and a kill leaves
// none. It writes the new hint only if nobody else has written one since.
const (
	// HintName is the name of that file in VersionsDir.
	HintName = "latest_version_hint.json"
	hintPath = VersionsDir + "/" + HintName
)

type versionHint struct {
	Version uint64 `json:"version"`
}

func (t *Table) usesHint() bool {
	objects := t.Store.ObjectStore()
	return objects == nil || !objects.IsOrdered()
}

func (t *Table) removeHint(ctx context.Context) error {
	if !t.usesHint() {
		return nil
	}
	if err := t.Store.Remove(ctx, hintPath); err != nil {
		return fmt.Errorf("cannot remove the version hint, and a stale one would make other writers lose writes: %w", err)
	}
	return nil
}

// writeHint records a version that a listing has just shown to be the newest.
// The commit stands whatever happens here, and RepairHint tries again.
func (t *Table) writeHint(ctx context.Context, scheme naming, head uint64) {
	if !t.usesHint() {
		return
	}
	data, _ := json.Marshal(versionHint{head}) // plain data
	if errors.Is(t.Store.PutHint(ctx, hintPath, data), fs.ErrExist) {
		// A slow writer may have left the hint of an earlier commit.
		_, _ = t.removeStaleHint(ctx, head)
		return
	}
	// If we were slow, another process of ours may have committed and been killed since.
	if moved, err := store.Exists(ctx, t.Store, scheme.manifestPath(head+1)); err != nil || moved {
		_, _ = t.removeStaleHint(ctx, head+1)
	}
}

// HintedVersion returns the version in the hint, or 0 if that does not parse.
func (t *Table) HintedVersion(ctx context.Context) (uint64, error) {
	var hint versionHint
	data, err := store.ReadAll(ctx, t.Store, hintPath)
	_ = json.Unmarshal(data, &hint)
	return hint.Version, err
}

// removeStaleHint also removes a hint that we cannot read, since its owner can.
func (t *Table) removeStaleHint(ctx context.Context, head uint64) (removed bool, err error) {
	if hinted, err := t.HintedVersion(ctx); errors.Is(err, fs.ErrNotExist) || hinted >= head {
		return false, nil
	}
	err = t.removeHint(ctx)
	return err == nil, err
}

// RepairHint replaces a hint that is older than head. A writer that was killed
// leaves such a hint, and so did the first release of lancekeeper.
func (t *Table) RepairHint(ctx context.Context, head *Snapshot) error {
	if !t.usesHint() {
		return nil
	}
	removed, err := t.removeStaleHint(ctx, head.Version())
	if removed {
		t.writeHint(ctx, head.naming, head.Version())
	}
	return err
}
