//go:build !amd64

package encoding

var (
	unpackGroup   = unpackPortably
	packGroup     = packPortably
	advanceLanes  = advanceLanesPortably
	expandSymbols = expandSymbolsPortably
)
