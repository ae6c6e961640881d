package file

import "github.com/apache/arrow-go/v18/arrow"

// SeedWriter summarises a column as it is written, so that an index can be
// extended later without reading the column.
type SeedWriter interface {
	// Column names the top-level field to observe.
	Column() string
	// Observe is given every row of the column, in order.
	Observe(values arrow.Array)
	// Finish returns the seed, or nil if there were no rows, and resets the
	// writer for another file.
	Finish() ([]byte, error)
	// Metadata returns the entry of the file's metadata that points to the
	// seed, given the global buffer that holds it.
	Metadata(buffer int) (key, value string)
}

// AddSeed has Close embed a seed. It must come before its column's first row.
func (w *Writer) AddSeed(s SeedWriter) { w.seeds = append(w.seeds, s) }

func (w *Writer) observe(column string, values arrow.Array) {
	for _, s := range w.seeds {
		if s.Column() == column {
			s.Observe(values)
		}
	}
}

func (w *Writer) writeSeeds() error {
	for _, s := range w.seeds {
		seed, err := s.Finish()
		if err != nil {
			return err
		}
		if seed == nil {
			continue
		}
		buffer, err := w.AddGlobalBuffer(seed)
		if err != nil {
			return err
		}
		w.SetMetadata(s.Metadata(buffer))
	}
	return nil
}
