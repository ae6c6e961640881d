//go:build !amd64

package arrays

func skipASCIIBlocks([]byte) int           { return 0 }
func flipCaseOfBlocks([]byte, byte) int    { return 0 }
func skipOtherASCII(*[16]byte, string) int { return 0 }
