package draft

import "encoding/json"

// Remember is Note for a struct.
func (p *Plan) Remember(topic, name string, value any) {
	text, _ := json.Marshal(value) // plain data cannot fail
	p.Note(topic, name, string(text))
}

// Recall returns what Remember kept among the notes of a topic, or the zero value.
func Recall[T any](notes map[string]string, name string) (value T) {
	_ = json.Unmarshal([]byte(notes[name]), &value) // it fails only where there is no note
	return value
}
