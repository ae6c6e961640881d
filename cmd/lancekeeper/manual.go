package main

import (
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"lancekeeper/internal/lance"
)

// manualCommand builds the man page from the commands, so that it cannot drift from --help.
func (a *app) manualCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "manual",
		Short:  "Print the man page, as roff",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			var page manual
			page.describe(command.Root())
			_, err := page.WriteTo(a.stdout)
			return err
		},
	}
}

type manual struct{ text }

func (m *manual) describe(root *cobra.Command) {
	m.linef(`.TH LANCEKEEPER 1 "" "lancekeeper %s"`, lance.WriterVersion)
	m.linef(".nh")
	m.linef(".ad l")
	m.section("NAME", root.Name()+" - "+root.Short)
	m.section("SYNOPSIS", root.Name()+" COMMAND [ARGUMENT...] [flags]")
	m.section("DESCRIPTION", root.Long)
	m.linef(".SH COMMANDS")
	for _, command := range root.Commands() {
		if command.IsAvailableCommand() {
			m.command(command)
		}
	}
	m.section("OPTIONS", "Every command takes these.")
	m.flags(root.PersistentFlags().FlagUsages())
	m.linef(".SH FILES")
	m.item("/etc/lancekeeper/config.yaml", "The config of lancekeeper.service and lancekeeper-catch-up.service.")
	m.item("/etc/lancekeeper/service.conf", "Their systemd drop-in: the user to run as and the folders to write to.")
	m.item("/var/lib/lancekeeper", "Their state folder. It is a cache: losing it costs one re-check.")
}

func (m *manual) command(c *cobra.Command) {
	m.linef(".SS %s", roff(c.UseLine()))
	if c.Long != "" {
		m.paragraphs(c.Long)
	} else {
		m.paragraphs(c.Short + ".")
	}
	for _, sub := range c.Commands() {
		m.item(sub.Name(), sub.Short)
	}
	m.flags(c.LocalFlags().FlagUsages())
	if c.Example != "" {
		m.linef(".PP")
		m.linef(".EX")
		m.lines(c.Example)
		m.linef(".EE")
	}
}

var flagUsage = regexp.MustCompile(`(?m)^ *(-.*?)  +(.*)$`)

func (m *manual) flags(usages string) {
	for _, flag := range flagUsage.FindAllStringSubmatch(usages, -1) {
		m.item(flag[1], flag[2])
	}
}

func (m *manual) section(title, body string) {
	m.linef(".SH %s", title)
	m.paragraphs(body)
}

func (m *manual) item(name, meaning string) {
	m.linef(".TP")
	m.linef(`\fB%s\fR`, roff(name))
	m.lines(meaning)
}

func (m *manual) paragraphs(body string) {
	for i, paragraph := range strings.Split(strings.TrimSpace(body), "\n\n") {
		if i > 0 {
			m.linef(".PP")
		}
		m.lines(paragraph)
	}
}

func (m *manual) lines(body string) {
	for line := range strings.SplitSeq(body, "\n") {
		if strings.HasPrefix(line, ".") {
			line = `\&` + roff(line) // or it would be a request
		} else {
			line = roff(line)
		}
		m.linef("%s", line)
	}
}

// roff keeps dashes and quotes as ASCII, so that examples can be pasted.
var roff = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, `"`, `\(dq`).Replace
