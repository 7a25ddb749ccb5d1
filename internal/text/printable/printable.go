// Package printable spells out what a terminal or a browser would obey or hide: control codes,
// direction codes and other invisible ones, and bytes that are not UTF-8.
package printable

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line returns text as one line. Only the control characters in keep stay as they are.
func Line(text string, keep ...rune) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if slices.Contains(keep, r) || unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			out.WriteString(text[:size])
		} else {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		}
		text = text[size:]
	}
	return out.String()
}

// Text is Line for text whose line breaks and tabs stay.
func Text(text string) string { return Line(text, '\n', '\t') }
