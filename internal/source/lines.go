package source

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxRecordBytes bounds what a quote that is never closed can cost.
const maxRecordBytes = 256 << 20

// lines reads a text file as UTF-8, whatever its compression and line ends.
type lines struct {
	ctx     context.Context
	file    *openFile
	scanner *bufio.Scanner
	number  int64  // of the last line, from 1
	ending  string // of the last line
}

// errStop ends a pass over a file early, and without an error.
var errStop = errors.New("enough was read")

func readLines(ctx context.Context, input *inputFile, use func(*lines) error) error {
	err := input.read(ctx, func(f *openFile) error {
		text := bufio.NewReaderSize(f.section(), 64<<10)
		switch head, _ := text.Peek(4); {
		case bytes.HasPrefix(head, []byte("\x1f\x8b")):
			err := f.decode("gzip", func() error {
				unpacked, err := gzip.NewReader(text)
				text = bufio.NewReader(unpacked)
				return err
			})
			if err != nil {
				return err
			}
		case string(head) == "\x28\xb5\x2f\xfd":
			unpacked, err := zstd.NewReader(text, zstd.WithDecoderConcurrency(1))
			if err != nil {
				return err
			}
			defer unpacked.Close()
			text = bufio.NewReader(unpacked)
		}
		l := &lines{ctx: ctx, file: f, scanner: bufio.NewScanner(asUTF8(text, input.encoding))}
		l.scanner.Buffer(make([]byte, 64<<10), maxRecordBytes)
		l.scanner.Split(splitLine)
		return use(l)
	})
	if errors.Is(err, errStop) {
		return nil
	}
	return err
}

// splitLine keeps the ending, which is LF, CRLF or CR.
func splitLine(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := bytes.IndexAny(data, "\r\n")
	switch {
	case end < 0 && atEOF && len(data) > 0:
		return len(data), data, nil
	case end < 0, data[end] == '\r' && end+1 == len(data) && !atEOF:
		return 0, nil, nil
	case bytes.HasPrefix(data[end:], []byte("\r\n")):
		end++
	}
	return end + 1, data[:end+1], nil
}

// next returns a line without its ending, or io.EOF.
func (l *lines) next() (string, error) {
	if l.number++; l.number%4096 == 0 && l.ctx.Err() != nil {
		return "", l.ctx.Err()
	}
	// After an error the scanner still gives what it has, which may be half a line.
	more := l.scanner.Scan()
	if err := l.scanner.Err(); err != nil {
		return "", l.file.decode("text", func() error { return fmt.Errorf("near line %d: %w", l.number, err) })
	} else if !more {
		return "", io.EOF
	}
	whole := l.scanner.Text()
	line := strings.TrimSuffix(strings.TrimSuffix(whole, "\n"), "\r")
	if l.ending = whole[len(line):]; l.number == 1 {
		line = strings.TrimLeft(line, "\ufeff")
	}
	if strings.IndexByte(line, 0) >= 0 {
		return "", l.errorAt(l.number, "a zero byte: this is not text, Parquet or Arrow IPC")
	} else if !utf8.ValidString(line) {
		return "", l.errorAt(l.number, "%s is not UTF-8; name the file's encoding, such as --encoding windows-1252 for Excel's plain CSV in the West, "+
			"or save it as UTF-8", quote(line))
	} else if l.file.input.encoding != nil && strings.Contains(line, "\ufffd") { // which x/text puts for bytes that mean nothing
		return "", l.errorAt(l.number, "%s is not in the encoding that --encoding names", quote(line))
	}
	return line, nil
}

func (l *lines) errorAt(line int64, format string, args ...any) error {
	return inputErrorf("%s: %w", linePlace(l.file.input, line), fmt.Errorf(format, args...))
}

func linePlace(f *inputFile, line int64) string { return f.at(fmt.Sprintf("line %d", line)) }

// asUTF8 decodes the stated encoding. Without one it recognises UTF-16 by its byte order
// mark, or by the zero bytes of ASCII characters.
func asUTF8(text *bufio.Reader, stated encoding.Encoding) io.Reader {
	switch head, _ := text.Peek(4); {
	case stated != nil:
		return transform.NewReader(text, unicode.BOMOverride(stated.NewDecoder()))
	case len(head) < 4:
	case string(head[:2]) == "\xff\xfe", head[1] == 0 && head[3] == 0:
		return transform.NewReader(text, strictUTF16{unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder(), "\xfd\xff"})
	case string(head[:2]) == "\xfe\xff", head[0] == 0 && head[2] == 0:
		return transform.NewReader(text, strictUTF16{unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder(), "\xff\xfd"})
	}
	return text
}

// strictUTF16 fails on half a character, which x/text's decoder turns into U+FFFD.
type strictUTF16 struct {
	transform.Transformer
	replacement string // U+FFFD in the text's byte order
}

func (d strictUTF16) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	written, read, err = d.Transformer.Transform(dst, src, atEOF)
	before, after, replaced := bytes.Cut(dst[:written], []byte("\ufffd"))
	if !replaced {
		return written, read, err
	}
	// The text may hold that character itself.
	unexplained := 1 + bytes.Count(after, []byte("\ufffd"))
	for unit := range slices.Chunk(src[:read], 2) {
		if string(unit) == d.replacement {
			unexplained--
		}
	}
	if unexplained > 0 {
		return len(before), read, errors.New("the UTF-16 holds half a character")
	}
	return written, read, err
}
