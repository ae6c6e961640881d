package commit

import (
	"context"
	"fmt"
	"slices"

	"lancekeeper/internal/lance"
	"lancekeeper/internal/lance/schema"
)

// Create commits the first version of the table. It fails with lance.ErrConflict if somebody else has.
func (c *Committer) Create(ctx context.Context, fields []*schema.Field) (*lance.Snapshot, error) {
	entries, err := c.Table.Store.List(ctx, ".")
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		// An earlier attempt leaves no others. They may be a database, or a table that is being dropped or copied in.
		if !slices.Contains([]string{lance.VersionsDir, "_transactions", "_lancekeeper"}, e.Name) {
			if _, err := c.Table.HeadVersion(ctx); err == nil {
				return nil, lance.ErrConflict
			}
			return nil, fmt.Errorf("cannot create the table, as its folder holds %q", e.Name)
		}
	}
	if c.Folder != nil {
		if err := c.Folder.MakeRoot(); err != nil {
			return nil, fmt.Errorf("cannot create the table: %v", err) //nolint:errorlint // or it could pass for a missing file of a table
		}
	}
	series := c.Series()
	defer series.End()
	if err := series.Begin(ctx); err != nil {
		return nil, err
	}
	first, err := c.Table.Create(ctx, fields)
	if err == nil {
		c.Commits, c.Version = c.Commits+1, first.Version()
	}
	return first, err
}
