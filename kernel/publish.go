package kernel

import (
	"encoding/gob"
	"encoding/json"
	"fmt"

	"github.com/janpfeifer/gonb/gonbui"
	"github.com/janpfeifer/gonb/gonbui/protocol"

	"github.com/slmlab/slmlab/kernel/plot"
)

// A bundle is one output in several forms, of which a reader shows the best that it can.
type bundle = map[protocol.MIMEType]any

const (
	mimeText = protocol.MIMETextPlain
	mimeHTML = protocol.MIMETextHTML
	mimeSVG  = protocol.MIMEImageSVG
)

// publish sends an output to the notebook. A later output with the same id, unless it is empty, replaces it.
func publish(id string, outputs bundle) error {
	gob.Register(map[string]any{})
	gob.Register([]any{})
	gonbui.SendData(&protocol.DisplayData{Data: outputs, DisplayID: id})
	gonbui.Sync() // Otherwise the output is lost when the cell ends first.
	if err := gonbui.Error(); err != nil {
		return fmt.Errorf("sending an output to the notebook: %w", err)
	}
	return nil
}

func figureBundle(figure *plot.Figure) (bundle, error) {
	var interactive any
	if err := json.Unmarshal(figure.Plotly, &interactive); err != nil {
		return nil, fmt.Errorf("figure %q: %w", figure.Title, err)
	}
	// The static form is SVG because JupyterLab's plotly renderer shows a PNG instead of the figure.
	return bundle{plot.MIMEType: typeNulls(interactive), mimeSVG: figure.SVG, mimeText: "Figure: " + figure.Title}, nil
}

// typeNulls replaces each nil, which gob cannot carry to the kernel, with a nil slice, which is also null in JSON.
func typeNulls(value any) any {
	switch value := value.(type) {
	case nil:
		return []any(nil)
	case []any:
		for i := range value {
			value[i] = typeNulls(value[i])
		}
	case map[string]any:
		for key := range value {
			value[key] = typeNulls(value[key])
		}
	}
	return value
}
