package config

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestEveryEncodingGivesTheSameText(t *testing.T) {
	const want = "a: é\nb: 😀\nc: \ufffd"
	for _, text := range []string{
		want, "\ufeff" + want, "\ufeff\ufeff" + want,
		strings.ReplaceAll(want, "\n", "\r\n"), strings.ReplaceAll(want, "\n", "\r"),
		"\ufeff" + strings.ReplaceAll(want, "\n", "\r\n\ufeff"), // Three files, joined.
	} {
		forms := []string{text}
		for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
			encoded, err := unicode.UTF16(order, unicode.IgnoreBOM).NewEncoder().String(text)
			must(t, err)
			forms = append(forms, encoded)
		}
		for _, form := range forms {
			if got, fault := plainText([]byte(form)); fault != nil || string(got) != want {
				t.Errorf("%q gives %q and %v", form, got, fault)
			}
		}
	}
}

func TestBadEncodingsNameTheirLine(t *testing.T) {
	const cut = "f.yaml:2: the UTF-16 text ends in the middle of a character"
	for text, want := range map[string]string{
		"#\n# caf\xe9\n":          "f.yaml:2: byte 0xe9",
		"\ufeff#\n# caf\xe9\n":    "f.yaml:2: byte 0xe9",
		"\xff\xfe#\x00\n\x00#":    cut,
		"\xfe\xff\x00#\x00\n\x00": cut,
		"#\x00\n\x00#":            cut,
	} {
		if got := allFindings(ParseFile("f.yaml", "c", []byte(text))); !strings.Contains(got, want) {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}
