// Package printable turns values into text for people, and makes text from outside safe to show on a terminal.
package printable

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/pcipass/pcipass/internal/lazyregexp"
)

// Line spells out every character that a terminal would act on, line ends included.
func Line(text string) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	if !strings.ContainsFunc(text, acts) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		if acts(r) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

func acts(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxASCII && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Lines is Line for text that is meant to have several lines. Tabs become spaces.
func Lines(text string) string {
	lines := strings.Split(strings.ReplaceAll(text, "\t", "    "), "\n")
	for i, line := range lines {
		lines[i] = Line(line)
	}
	return strings.Join(lines, "\n")
}

// JSON escapes in encoded JSON what the encoder leaves and a terminal would act on. Its value stays the same.
func JSON(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r > '~' && acts(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

var jsonString = lazyregexp.New(`"(?:[^"\\]|\\.)*"`)

// NotUTF8 lists, as they are encoded, the strings in which encoding/json has replaced bytes that
// are not UTF-8. It escapes the U+FFFD that it puts there, and writes any other one as it is.
func NotUTF8(encoded string) []string {
	const replaced = `\ufffd`
	if !strings.Contains(encoded, replaced) {
		return nil
	}
	return slices.DeleteFunc(jsonString.FindAllString(encoded, -1), func(s string) bool {
		return !strings.Contains(strings.ReplaceAll(s, `\\`, "/"), replaced)
	})
}

var shellWord = lazyregexp.New(`^[\w@%+=:,./-]+$`)

// Command gives a command line that a shell reads back as these arguments.
func Command(args ...string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = arg
		if !shellWord.MatchString(arg) {
			words[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
