package config

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// plainText returns a file's content with "\n" line ends and no byte order marks, and as UTF-8 if it was UTF-16.
func plainText(data []byte) ([]byte, *syntaxError) {
	if order, ok := utf16Order(data); ok {
		if len(data)%2 != 0 {
			return nil, &syntaxError{lineAt(data, len(data)), "the UTF-16 text ends in the middle of a character"}
		}
		var err error
		if data, err = unicode.UTF16(order, unicode.IgnoreBOM).NewDecoder().Bytes(data); err != nil {
			return nil, &syntaxError{1, "invalid UTF-16: " + err.Error()}
		}
	}
	data = bytes.TrimLeft(data, "\ufeff")
	// Files that were joined with cat have a mark at the start of each part.
	for _, old := range []string{"\r\n", "\r", "\n\ufeff"} {
		if bytes.Contains(data, []byte(old)) {
			data = bytes.ReplaceAll(data, []byte(old), []byte("\n"))
		}
	}
	return data, nil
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

// utf16Order recognises UTF-16 by its mark, or by the zero byte of a first ASCII character.
func utf16Order(data []byte) (unicode.Endianness, bool) {
	if len(data) < 2 {
		return unicode.BigEndian, false
	}
	if data[0] == 0xff && data[1] == 0xfe || data[0] != 0 && data[1] == 0 {
		return unicode.LittleEndian, true
	}
	return unicode.BigEndian, data[0] == 0xfe && data[1] == 0xff || data[0] == 0 && data[1] != 0
}

func lineAt(data []byte, offset int) int { return 1 + bytes.Count(data[:offset], []byte("\n")) }
