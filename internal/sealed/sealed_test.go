package sealed

import "testing"

func TestOnlyItsKeyOpensABox(t *testing.T) {
	key := NewKey()
	stored, err := ParseKey(key.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	for _, content := range []string{"", "a value"} {
		box, err := Seal([]byte(content), key.Public())
		if err != nil {
			t.Fatal(err)
		}
		if got, err := stored.Open(box); err != nil || string(got) != content {
			t.Errorf("Open gave %q, %v; want %q", got, err, content)
		}
		if _, err := NewKey().Open(box); err == nil {
			t.Error("another key opened the box")
		}
		if _, err := key.Open(box[1:]); err == nil {
			t.Error("a box that was cut short opened")
		}
	}
}

func TestAKeyOfTheWrongLengthIsAnError(t *testing.T) {
	if _, err := Seal(nil, []byte("short")); err == nil {
		t.Error("Seal took it")
	}
	if _, err := ParseKey(NewKey().Public()); err == nil {
		t.Error("ParseKey took it")
	}
}
