package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

const (
	// The layout is detected from this much of the start of a file.
	sampleRecords = 200
	sampleLines   = 20_000
	// At most this many rows of titles and notes may precede the header.
	maxTitleRows = 30
)

// csvLayout is how one file is arranged.
type csvLayout struct {
	file       *inputFile
	delimiter  byte
	trimsSpace bool
	headerLine int64
	header     []string // without the empty cells at its end
	width      int      // the cells in each row
	marks      decimalMarks
}

type csvRecord struct {
	line  int64
	cells []textCell
	// beforeBlank says that a blank row follows.
	beforeBlank bool
}

// csvSample is the first rows that are not blank, as one delimiter splits them.
type csvSample struct {
	delimiter byte
	records   []csvRecord
	broken    error // what ended it early
}

func readLayout(ctx context.Context, f *inputFile) (*csvLayout, error) {
	delimiters, skip := ",;\t|", int64(0)
	err := readLines(ctx, f, func(l *lines) error {
		line, err := l.next()
		if line = strings.Trim(line, `" `); len(line) > 4 && strings.EqualFold(line[:4], "sep=") && strings.Trim(line[4:], line[4:5]) == "" {
			delimiters, skip = line[4:5], 1
		}
		return err
	})
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	var best csvSample
	for i := range len(delimiters) {
		sample, err := readSample(ctx, f, delimiters[i], skip)
		if err != nil {
			return nil, err
		}
		if i == 0 || slices.Compare(sample.score(), best.score()) > 0 {
			best = sample
		}
	}
	if len(best.records) == 0 && best.broken != nil {
		return nil, best.broken
	} else if len(best.records) == 0 {
		return nil, f.named(inputErrorf("the file has no header"))
	}
	return best.layout(f)
}

func readSample(ctx context.Context, f *inputFile, delimiter byte, skip int64) (csvSample, error) {
	s := csvSample{delimiter: delimiter}
	err := readLines(ctx, f, func(l *lines) error {
		r := &csvRecords{lines: l, delimiter: delimiter}
		for size := 0; len(s.records) < sampleRecords && r.number < sampleLines && size < 16<<20; {
			switch err := r.next(); {
			case errors.Is(err, io.EOF):
				return nil
			case errors.Is(err, ErrInput):
				s.broken = err
				return errStop
			case err != nil:
				return err
			case r.start <= skip:
			case !isBlank(r.cells):
				s.records = append(s.records, csvRecord{line: r.start, cells: slices.Clone(r.cells)})
				size += len(l.scanner.Bytes())
			case len(s.records) > 0:
				s.records[len(s.records)-1].beforeBlank = true
			}
		}
		return nil
	})
	return s, err
}

// commonest returns the most frequent width, the greater on a tie.
func commonest(records []csvRecord, widthOf func([]textCell) int) (width, count int) {
	counts := map[int]int{}
	for _, r := range records {
		w := widthOf(r.cells)
		if counts[w]++; counts[w] > count || counts[w] == count && w > width {
			width, count = w, counts[w]
		}
	}
	return width, count
}

func fullWidth(cells []textCell) int { return len(cells) }

// score ranks delimiters. The best splits a row of names, then gives the most rows
// an equal number of cells, and then gives the most cells.
func (s csvSample) score() []int {
	if len(s.records) == 0 {
		return nil
	}
	records := s.records[s.headerIndex():]
	header := records[0].cells
	if len(header) == 1 {
		return []int{0}
	}
	alike, named := 0, 0
	for _, r := range records {
		if len(r.cells) >= filledWidth(header) && filledWidth(r.cells) <= len(header) {
			alike++
		}
	}
	if !slices.ContainsFunc(header, isValue) {
		named = 1
	}
	// If the first row is a single name, commas below it may be decimal marks and not delimiters.
	if len(s.records[0].cells) == 1 && named == 0 {
		return []int{0}
	}
	return []int{1, alike, named, len(header)}
}

// isValue reports whether a cell is more likely data than a column's name.
func isValue(cell textCell) bool {
	text := strings.TrimSpace(cell.text)
	_, err := parseInAnyOrder(text)
	return err == nil || countDigits(unsigned(text)) > 0 && readNumber(text).isNumber()
}

// headerIndex skips titles. A title fills fewer cells than the table's rows do, or
// is a note with a value that is set apart from a row of names.
func (s csvSample) headerIndex() int {
	width, _ := commonest(s.records, filledWidth)
	if full, _ := commonest(s.records, fullWidth); full > 1 {
		width = max(width, 2)
	}
	top := s.records[:min(len(s.records), maxTitleRows)]
	isWide := func(r csvRecord) bool { return filledWidth(r.cells) >= width }
	isNames := func(r csvRecord) bool { return !slices.ContainsFunc(r.cells, isValue) }
	first := max(slices.IndexFunc(top, isWide), 0)
	for i := first; i+1 < len(top) && (i == first || !isNames(top[i])); i++ {
		next := top[i+1]
		isNote := !isNames(top[i]) || filledWidth(top[i].cells) < filledWidth(next.cells) || strings.HasPrefix(top[i].cells[0].text, "#")
		if isNote && top[i].beforeBlank && isWide(next) && isNames(next) {
			return i + 1
		}
	}
	if !isNames(top[first]) {
		// The rows are wider than the header, which is for the reader to report.
		for i := first - 1; i >= 0; i-- {
			if isNames(top[i]) && (filledWidth(top[i].cells) > 1 || len(top[i].cells) == 1 && i == first-1) {
				return i
			}
		}
	}
	return first
}

func (s csvSample) layout(f *inputFile) (*csvLayout, error) {
	records := s.records[s.headerIndex():]
	header, rows := records[0].cells, records[1:]
	l := &csvLayout{file: f, delimiter: s.delimiter, headerLine: records[0].line, width: len(header)}
	header = header[:filledWidth(header)]
	if !slices.ContainsFunc(header, func(cell textCell) bool { return isFilled(cell) && !isValue(cell) }) {
		return nil, inputErrorf("%s: the first row holds values; add a header that names the columns", linePlace(f, l.headerLine))
	}
	l.trimsSpace = len(header) > 1 && !strings.HasPrefix(header[0].text, " ")
	for i, cell := range header {
		name := strings.TrimSpace(cell.text)
		if name == "" && i > 0 {
			name = fmt.Sprintf("column_%d", i+1)
		}
		l.header = append(l.header, name)
		l.trimsSpace = l.trimsSpace && (i == 0 || strings.HasPrefix(cell.text, " "))
	}
	// Some programs end each row with a delimiter, or only the header. One wider
	// row among others is a stray delimiter, which has shifted its cells.
	if width, count := commonest(rows, fullWidth); count == len(rows) && width >= len(header) && (count > 1 || width < l.width) {
		l.width = width
	}
	for column := range header {
		l.marks |= provenMarks(rows, column, s.delimiter)
	}
	return l, nil
}

// provenMarks considers only columns of numbers: beside 4,5,6 the cell 1,2 is a list.
func provenMarks(rows []csvRecord, column int, delimiter byte) (marks decimalMarks) {
	for _, row := range rows {
		if column >= len(row.cells) {
			continue
		}
		text := strings.TrimSpace(row.cells[column].text)
		n := readNumber(text)
		if !n.isNumber() && !isNullWord(text) {
			return 0
		}
		marks |= n.proof(delimiter)
	}
	return marks
}
