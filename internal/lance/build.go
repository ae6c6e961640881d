package lance

import (
	"fmt"
	"runtime/debug"
)

// WriterBuild is the release, with the commit if the build recorded one.
func WriterBuild() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				return fmt.Sprintf("%s (%.12s)", WriterVersion, setting.Value)
			}
		}
	}
	return WriterVersion
}
