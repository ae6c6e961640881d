//go:build !amd64

package kernel

var sumPair pairSummer
