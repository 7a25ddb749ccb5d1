package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// outputFlag is the value of -o, limited to the formats that a command offers.
type outputFlag struct {
	format  string
	formats []string
}

// addOutputFlag adds -o to cmd. The first format is the default.
func addOutputFlag(cmd *cobra.Command, formats ...string) *outputFlag {
	o := &outputFlag{format: formats[0], formats: formats}
	cmd.Flags().VarP(o, "output", "o", "output format: "+strings.Join(formats, ", "))
	return o
}

func (o *outputFlag) String() string { return o.format }
func (o *outputFlag) Type() string   { return "format" }
func (o *outputFlag) isJSON() bool   { return o.format == "json" }

func (o *outputFlag) Set(format string) error {
	if !slices.Contains(o.formats, format) {
		return fmt.Errorf("use one of: %s", strings.Join(o.formats, ", "))
	}
	o.format = format
	return nil
}

func printJSON(w io.Writer, v any) error {
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	return enc.Encode(v)
}
