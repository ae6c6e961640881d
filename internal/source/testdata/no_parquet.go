// scripts/race.sh builds this in place of parquet.go, to compile less.

package source

import "errors"

func openParquet(*openFile) (decoder, error) {
	return nil, errors.New("the race detector's build reads no Parquet")
}
