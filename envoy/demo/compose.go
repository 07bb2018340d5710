package main

import (
	"fmt"
	"maps"
	"os"
	"slices"

	"go.yaml.in/yaml/v4"
)

// service is the part of a compose service that a plain process can honour.
type service struct {
	Name        string `yaml:"-"`
	Command     string
	Environment map[string]string
	Ports       []string            // 127.0.0.1:PUBLISHED:PORT
	Expose      []string            // PORT
	Volumes     []string            // SOURCE:TARGET:ro
	DependsOn   map[string]struct{} `yaml:"depends_on"`
	Healthcheck struct{ Test []string }
}

// readServices returns the named service of a compose file and all that it
// depends on, in the order in which to start them.
func readServices(path, name string) ([]service, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%w; run this in the root of the repository", err)
	}
	var file struct{ Services map[string]service }
	err = yaml.Unmarshal(text, &file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}

	var order []service
	var visit func(name string)
	visit = func(name string) {
		s, unvisited := file.Services[name]
		if !unvisited {
			return
		}
		delete(file.Services, name)
		for _, dependency := range slices.Sorted(maps.Keys(s.DependsOn)) {
			visit(dependency)
		}
		s.Name = name
		order = append(order, s)
	}
	visit(name)

	for _, s := range order {
		test := s.Healthcheck.Test
		if s.Command == "" || len(test) < 2 || test[0] != "CMD" {
			return nil, fmt.Errorf("%s: %s needs a command and a CMD health check", path, s.Name)
		}
	}
	return order, nil
}
