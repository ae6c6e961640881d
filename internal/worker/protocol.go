package worker

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
)

// A message is a header line and then as many bytes as it says:
//
//	LANCEKEEPER/1 <kind> <length>\n
//
// Whatever else a worker writes between messages is its own chatter, so a
// print cannot corrupt the stream. docs/protocol.md has the whole protocol.
const protocolVersion = "1"

type kind string

const (
	kindStart   kind = "start"   // to the worker: a stream with the result's schema
	kindCall    kind = "call"    // to the worker: a stream with a batch of inputs
	kindReady   kind = "ready"   // the function is loaded
	kindResult  kind = "result"  // a stream with one column
	kindPartial kind = "partial" // a line of JSON that lists the failed rows, then as result
	kindRetry   kind = "retry"   // JSON: this call failed, for a reason that is likely to pass
	kindError   kind = "error"   // text: this call failed
	kindFatal   kind = "fatal"   // text: no call can succeed
)

type message struct {
	kind kind
	body []byte
}

const (
	longestLine = 64 << 10
	longestBody = 4 << 30
)

var (
	marker = []byte("LANCEKEEPER/")
	header = regexp.MustCompile(`LANCEKEEPER/(\d{1,9}) ([a-z]{1,16}) (\d{1,18})\r?\n$`)

	errProtocol = errors.New("the worker broke the protocol")
)

func (m message) writeTo(w io.Writer) error {
	if _, err := fmt.Fprintf(w, "%s%s %s %d\n", marker, protocolVersion, m.kind, len(m.body)); err != nil {
		return err
	}
	_, err := w.Write(m.body)
	return err
}

// readMessage hands the text before the next message to chatter.
func readMessage(r *bufio.Reader, chatter func([]byte)) (message, error) {
	var line []byte
	for {
		part, err := r.ReadSlice('\n')
		line = append(line, part...)
		if errors.Is(err, bufio.ErrBufferFull) {
			const longestHeader = 64 // it may have begun at the end of this part
			cut := max(len(line)-longestHeader, 0)
			chatter(line[:cut])
			line = bytes.Clone(line[cut:])
			continue
		}
		found := header.FindSubmatch(line)
		if found == nil {
			if chatter(line); err != nil {
				return message{}, err
			}
			line = line[:0]
			continue
		}
		chatter(line[:len(line)-len(found[0])])
		if version := string(found[1]); version != protocolVersion {
			return message{}, fmt.Errorf("%w: it speaks version %s, and we speak %s", errProtocol, version, protocolVersion)
		}
		length, _ := strconv.ParseInt(string(found[3]), 10, 64)
		if length > longestBody {
			return message{}, fmt.Errorf("%w: a message of %d bytes; lower batch_size", errProtocol, length)
		}
		body, err := readBody(r, int(length))
		return message{kind(found[2]), body}, err
	}
}

// readBody allocates as the bytes arrive, so a false length cannot exhaust memory.
func readBody(r io.Reader, length int) ([]byte, error) {
	const firstPart = 16 << 20
	var body []byte
	for len(body) < length {
		have := len(body)
		body = append(body, make([]byte, min(length-have, max(have, firstPart)))...)
		if _, err := io.ReadFull(r, body[have:]); err != nil {
			return nil, err
		}
	}
	return body, nil
}
