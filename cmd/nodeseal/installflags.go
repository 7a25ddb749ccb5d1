package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeseal/nodeseal/internal/cli/clone"
	"github.com/nodeseal/nodeseal/internal/cli/install"
	"github.com/nodeseal/nodeseal/source/trust"
)

// installFlags say what to install. No flag takes a secret itself, which would show in the process list.
type installFlags struct {
	install.Wishes
	keys, username                   string
	password, sshKey, knownHosts, ca string
	statusToken, webhookSecret       string
}

func addInstallFlags(cmd *cobra.Command) *installFlags {
	f, flags := new(installFlags), cmd.Flags()
	flags.StringVar(&f.Image, "image", "", "Nodeseal's `image`, of this program's version (default: the one that runs, else nodeseal:dev)")
	flags.StringVar(&f.Name, "name", "", "the GitSource's `name` (default: the only one, else fleet)")
	flags.StringVar(&f.URL, "url", "", "the repository's `URL`, as the cluster reaches it")
	flags.StringVar(&f.Ref.Branch, "branch", "", "the `branch` to follow")
	flags.StringVar(&f.Ref.Tag, "tag", "", "the `tag` to follow")
	cmd.MarkFlagsMutuallyExclusive("branch", "tag")
	flags.BoolVar(&f.ReplaceLocation, "replace", false, "move an installed source to another URL or overlay")
	flags.Func("interval", "how often to poll, as a `duration` (default 30s)", func(text string) error {
		interval, err := time.ParseDuration(text)
		if f.Interval = interval.Round(time.Millisecond).String(); err != nil || interval < 100*time.Millisecond {
			return errors.New("give a time of at least 100ms, such as 30s or 5m")
		}
		return nil
	})

	flags.StringVar(&f.keys, "keys", "", "`folder` or file with the public keys of the people who may sign")
	flags.StringVar(&f.KeysPath, "keys-path", "", "`folder` of the repository whose approved keys replace --keys")
	flags.StringVar(&f.Since, "since", "", "the anchor: a `commit` that is trusted unchecked, with all before it")
	flags.Int32Var(&f.Threshold, "threshold", 0, "how many people must approve (default 1)")
	addChoiceFlag(cmd, &f.Mode, "mode", "what must be signed (default History)", "History", "Head", "Tag", "None")

	flags.StringVar(&f.username, "username", "", "the `user` for HTTP (or $NODESEAL_GIT_USERNAME; default git)")
	flags.StringVar(&f.password, "password-file", "", "`file` with the token for HTTP, or the SSH key's passphrase (or $NODESEAL_GIT_PASSWORD)")
	flags.StringVar(&f.sshKey, "ssh-key-file", "", "`file` with the private deploy key (or $NODESEAL_GIT_SSH_KEY)")
	flags.StringVar(&f.knownHosts, "known-hosts-file", "", "`file` with the server's SSH host keys (default: its lines in ~/.ssh/known_hosts)")
	flags.BoolFunc("insecure-http", "let credentials go to an http:// URL, where anyone on the way can read them", func(text string) error {
		allowed, err := strconv.ParseBool(text)
		f.InsecureHTTP = &allowed
		return err
	})
	flags.StringVar(&f.ca, "ca-file", "", "`file` with the certificate of the server's private CA")
	flags.StringVar(&f.statusToken, "status-token-file", "", "`file` with a token, which turns on commit statuses (or $NODESEAL_STATUS_TOKEN)")
	flags.StringVar(&f.webhookSecret, "webhook-secret-file", "", "`file` with a secret, which turns on the webhook (or $NODESEAL_WEBHOOK_SECRET)")
	addChoiceFlag(cmd, &f.Forge, "forge", "where commit statuses go, if the URL does not tell", "GitHub", "GitLab", "Gitea")
	return f
}

// addChoiceFlag adds a flag that takes one of choices, in any case.
func addChoiceFlag(cmd *cobra.Command, value *string, name, usage string, choices ...string) {
	cmd.Flags().Func(name, "`"+strings.Join(choices, "|")+"`: "+usage, func(text string) error {
		for _, choice := range choices {
			if strings.EqualFold(text, choice) {
				*value = choice
				return nil
			}
		}
		return fmt.Errorf("use one of: %s", strings.Join(choices, ", "))
	})
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
}

var fullHash = regexp.MustCompile(`^[0-9a-f]{40}$`)

// wishes reads the files and variables that the flags name.
func (f *installFlags) wishes(ctx context.Context, args []string) (w install.Wishes, err error) {
	w = f.Wishes
	if parsed, err := url.Parse(w.URL); err == nil && parsed.User != nil && parsed.Scheme != "ssh" {
		return w, errors.New("--url may hold no user or password; see --username and --password-file")
	}
	if w.Threshold < 0 || w.Threshold > 100 {
		return w, errors.New("--threshold must be from 1 to 100")
	}
	if len(args) > 0 {
		if w.Path, err = install.RepositoryPath(ctx, args[0]); err != nil {
			return w, err
		}
	}
	if w.Since != "" && !fullHash.MatchString(w.Since) {
		if w.Since = (clone.Clone{}).Commit(ctx, f.Since); w.Since == "" {
			return w, fmt.Errorf("--since %q is neither a revision of this clone nor a full hash", f.Since)
		}
	}
	if f.keys != "" {
		if w.Keys, err = readKeys(f.keys); err != nil {
			return w, err
		}
	}
	var errs []error
	read := func(file, variable string) []byte {
		value, err := readSecret(file, variable)
		errs = append(errs, err)
		return value
	}
	w.StatusToken, w.WebhookSecret = read(f.statusToken, "NODESEAL_STATUS_TOKEN"), read(f.webhookSecret, "NODESEAL_WEBHOOK_SECRET")
	w.Credentials = map[string][]byte{}
	for key, value := range map[string][]byte{
		"username": []byte(cmp.Or(f.username, os.Getenv("NODESEAL_GIT_USERNAME"))), "password": read(f.password, "NODESEAL_GIT_PASSWORD"),
		"identity": read(f.sshKey, "NODESEAL_GIT_SSH_KEY"), "known_hosts": read(f.knownHosts, ""), "ca.crt": read(f.ca, ""),
	} {
		if len(value) > 0 {
			w.Credentials[key] = value
		}
	}
	return w, errors.Join(errs...)
}

// readSecret returns a file's text or else a variable's, less the line end that an editor adds; nil if there is neither.
func readSecret(file, variable string) ([]byte, error) {
	value := []byte(os.Getenv(variable))
	if file != "" {
		var err error
		if value, err = os.ReadFile(file); err != nil {
			return nil, err
		}
	}
	if value = bytes.TrimRight(bytes.TrimPrefix(value, []byte("\ufeff")), "\r\n"); len(value) > 0 {
		return value, nil
	} else if file != "" {
		return nil, fmt.Errorf("%s is empty", file)
	}
	return nil, nil
}

// readKeys returns the entries of a file or folder once they are known to be public keys, and so fit to store and print.
func readKeys(name string) (map[string][]byte, error) {
	entries, err := readKeyFiles(name)
	if err == nil {
		_, err = trust.ParseKeys(entries)
	}
	if err != nil {
		return nil, fmt.Errorf("the keys in %s: %w", name, err)
	}
	return entries, nil
}
