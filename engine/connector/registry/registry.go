// Package registry owns the list of connectors: it turns a channel's settings into its Source and Destinations.
package registry

import (
	"errors"

	"ebb/engine/config"
	"ebb/engine/connector"
	"ebb/engine/connector/file"
	"ebb/engine/connector/http"
	"ebb/engine/connector/mllp"
)

// OpenSource binds the source's port, or makes its folder.
func OpenSource(c config.Source, o connector.SourceOptions) (connector.Source, error) {
	switch {
	case c.MLLP != nil:
		return source(mllp.OpenSource(*c.MLLP, o))
	case c.HTTP != nil:
		return source(http.OpenSource(*c.HTTP, o))
	case c.File != nil:
		return source(file.OpenSource(*c.File, o))
	}
	return nil, errors.New("the source has no kind")
}

// NewDestination connects to nothing yet, so it fails only on bad settings.
func NewDestination(c config.Destination, o connector.DestinationOptions) (connector.Destination, error) {
	switch {
	case c.MLLP != nil:
		return destination(mllp.NewDestination(*c.MLLP, o))
	case c.HTTP != nil:
		return destination(http.NewDestination(*c.HTTP, o))
	case c.File != nil:
		return file.NewDestination(*c.File, o), nil
	}
	return nil, errors.New("the destination has no kind")
}

// source and destination keep a nil pointer out of the interface.
func source(s connector.Source, err error) (connector.Source, error) {
	if err != nil {
		return nil, err
	}
	return s, nil
}

func destination(d connector.Destination, err error) (connector.Destination, error) {
	if err != nil {
		return nil, err
	}
	return d, nil
}
