// Command mkschema writes the chart's values.schema.json. It adds the output of "keelson config schema", on standard input, to values.json.
package main

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"io"
	"log"
	"os"
)

//go:embed values.json
var handWritten []byte

func main() {
	configuration, err := io.ReadAll(os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, configuration); err != nil {
		log.Fatal(err)
	}
	if _, err := os.Stdout.Write(bytes.Replace(handWritten, []byte(`"GENERATED"`), compact.Bytes(), 1)); err != nil {
		log.Fatal(err)
	}
}
