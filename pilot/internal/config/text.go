package config

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// plainText returns a file's content with "\n" line ends and no byte order marks, and as UTF-8 if it was UTF-16.
func plainText(data []byte) ([]byte, *syntaxError) {
	// Nop leaves invalid UTF-8 for checkCharacters to report, where a UTF-8 decoder would replace it.
	var unmarked transform.Transformer = transform.Nop
	// x/text knows UTF-16 only by its mark. Without one, YAML goes by the zero byte of
	// the first character: https://yaml.org/spec/1.2.2/#52-character-encodings
	if zero := bytes.IndexByte(data[:min(2, len(data))], 0); zero >= 0 {
		unmarked = unicode.UTF16(unicode.Endianness(zero == 1), unicode.IgnoreBOM).NewDecoder()
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(unmarked), data)
	// The decoder turns half a character into U+FFFD, which would let a file that was cut short pass for whole.
	if replaced := []byte("\ufffd"); err != nil || len(data)%2 == 1 && bytes.HasSuffix(text, replaced) && !bytes.HasSuffix(data, replaced) {
		return nil, &syntaxError{lineAt(text, len(text)), "the UTF-16 text ends in the middle of a character"}
	}
	text = bytes.TrimLeft(text, "\ufeff")
	// Files that were joined with cat have a mark at the start of each part.
	for _, old := range []string{"\r\n", "\r", "\n\ufeff"} {
		if bytes.Contains(text, []byte(old)) {
			text = bytes.ReplaceAll(text, []byte(old), []byte("\n"))
		}
	}
	return text, nil
}

// checkCharacters finds what is not text in UTF-8.
func checkCharacters(data []byte) *syntaxError {
	for offset := 0; offset < len(data); {
		char, width := utf8.DecodeRune(data[offset:])
		switch {
		case char == utf8.RuneError && width == 1:
			return &syntaxError{lineAt(data, offset), fmt.Sprintf("byte %#x is not valid UTF-8 (save the file as UTF-8)", data[offset])}
		case char < ' ' && char != '\n' && char != '\t', char >= 0x7f && char < 0xa0 && char != 0x85:
			return &syntaxError{lineAt(data, offset), fmt.Sprintf("control character %U (save the file as UTF-8 text)", char)}
		}
		offset += width
	}
	return nil
}

func lineAt(data []byte, offset int) int { return 1 + bytes.Count(data[:offset], []byte("\n")) }
