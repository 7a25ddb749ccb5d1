package printable

import "testing"

func TestOnlyWhatShowsIsLeft(t *testing.T) {
	const text = "é\ufffd\"\t\n\r\x1b\x9b\u009b\u202e"
	if got, want := Line(text), "é\ufffd"+`"\t\n\r\x1b\x9b\u009b\u202e`; got != want {
		t.Errorf("Line gives %q, want %q", got, want)
	}
	if got, want := Text(text), "é\ufffd\"\t\n"+`\r\x1b\x9b\u009b\u202e`; got != want {
		t.Errorf("Text gives %q, want %q", got, want)
	}
}
