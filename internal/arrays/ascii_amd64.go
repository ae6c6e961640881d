package arrays

import "golang.org/x/sys/cpu"

// Each routine does the first part of a job, and returns the bytes done. The
// portable code does the rest, or all where the processor cannot.

var hasAVX2 = cpu.X86.HasAVX2

//go:noescape
func skipASCIIBlocksAVX2(b []byte) int

//go:noescape
func flipCaseOfBlocksAVX2(b []byte, first byte) int

//go:noescape
func skipOtherASCIIAVX2(members *[16]byte, s string) int

func skipASCIIBlocks(b []byte) int {
	if !hasAVX2 || len(b) < 128 {
		return 0
	}
	return skipASCIIBlocksAVX2(b)
}

func flipCaseOfBlocks(b []byte, first byte) int {
	if !hasAVX2 || len(b) < 32 {
		return 0
	}
	return flipCaseOfBlocksAVX2(b, first)
}

func skipOtherASCII(members *[16]byte, s string) int {
	if !hasAVX2 || len(s) < 16 {
		return 0
	}
	return skipOtherASCIIAVX2(members, s)
}
