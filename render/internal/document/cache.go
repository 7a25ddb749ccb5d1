package document

import "bytes"

// cacheSize bounds the text whose documents a Cache holds, as they count against a render's memory.
const cacheSize = 1 << 20

// A Cache parses once the files that overlays share. A nil one holds nothing.
type Cache struct {
	files map[string]parsed
	size  int
}

type parsed struct {
	data []byte
	docs []*Node
}

// Parse is as the function Parse. The caller must not change data or the result.
func (c *Cache) Parse(file string, data []byte) ([]*Node, *Problem) {
	if c == nil {
		return Parse(file, data)
	}
	old, known := c.files[file]
	if known && bytes.Equal(old.data, data) {
		return old.docs, nil
	}
	docs, problem := Parse(file, data)
	if size := c.size - len(old.data) + len(data); problem == nil && size <= cacheSize {
		if c.files == nil {
			c.files = map[string]parsed{}
		}
		c.files[file], c.size = parsed{data, docs}, size
	}
	return docs, problem
}
