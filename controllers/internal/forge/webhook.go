package forge

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

const (
	// maxPayload is the most that GitHub sends.
	maxPayload = 25 << 20
	// The first freePayload bytes of a body are read at once. For the rest, all requests share bulkRate bytes a second.
	freePayload, bulkRate = 256 << 10, 32 << 20
)

// receiver takes deliveries at /hooks/<source>. It never parses one: any push may matter, since
// approvals arrive on pull requests' refs, and a poll finds out for itself.
//
// No limit that a request without the secret can use up applies to a delivery of ordinary size.
type receiver struct {
	secrets secrets
	poll    func(source string)
	log     logr.Logger
	// refusals bounds how many bad requests are explained and logged.
	refusals, bulk *rate.Limiter
}

func setupWebhook(mgr manager.Manager, address string, s secrets) error {
	// No reconciler starts these caches on a replica that does not lead.
	for _, kind := range []client.Object{&v1alpha1.GitSource{}, &corev1.Secret{}} {
		if _, err := mgr.GetCache().GetInformer(context.Background(), kind); err != nil {
			return err
		}
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	log := mgr.GetLogger().WithName("webhook")
	polls := newRequester(mgr.GetClient(), log)
	return errors.Join(mgr.Add(polls), mgr.Add(&manager.Server{
		Name: "webhook", Listener: listener, Server: newServer(s, polls.queue.Add, log), ShutdownTimeout: new(5 * time.Second),
	}))
}

func newServer(s secrets, poll func(source string), log logr.Logger) *http.Server {
	mux := http.NewServeMux()
	mux.Handle("POST /hooks/{source}", &receiver{
		secrets: s, poll: poll, log: log,
		refusals: rate.NewLimiter(1, 20), bulk: rate.NewLimiter(bulkRate, bulkRate),
	})
	server := &http.Server{
		Handler: mux, ConnState: new(connections).track,
		MaxHeaderBytes: 16 << 10, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, WriteTimeout: 40 * time.Second,
	}
	server.SetKeepAlivesEnabled(false) // so that a connection is as old as its request
	return server
}

func (h *receiver) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	source := req.PathValue("source")
	req.Body = http.MaxBytesReader(w, req.Body, maxPayload)
	code, err := h.check(req, source)
	switch {
	case err == nil:
		h.poll(source)
	case h.refusals.Allow():
		h.log.Info("refused a delivery: "+err.Error(), "source", brief(source), "from", req.RemoteAddr)
	default:
		code = http.StatusTooManyRequests
	}
	webhookRequests.WithLabelValues(strconv.Itoa(code)).Inc()
	http.Error(w, http.StatusText(code), code)
}

// check returns the status to answer with. A source that takes no webhook gets that of a wrong secret.
func (h *receiver) check(req *http.Request, source string) (int, error) {
	if req.ContentLength > maxPayload {
		return http.StatusRequestEntityTooLarge, &http.MaxBytesError{Limit: maxPayload}
	}
	var src v1alpha1.GitSource
	if err := h.secrets.Get(req.Context(), client.ObjectKey{Name: source}, &src); err != nil && !apierrors.IsNotFound(err) {
		return http.StatusServiceUnavailable, err
	}
	if src.Spec.Webhook == nil {
		return http.StatusUnauthorized, errors.New("there is no GitSource of this name with spec.webhook")
	}
	_, secret, err := h.secrets.read(req.Context(), src.Spec.Webhook.SecretRef.Name, v1alpha1.WebhookSecretKey)
	if err == nil {
		err = authenticate(req.Header, &pacedBody{ctx: req.Context(), body: req.Body, bulk: h.bulk}, secret)
	}
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return http.StatusRequestEntityTooLarge, err
	case err != nil:
		return http.StatusUnauthorized, err
	default:
		return http.StatusAccepted, nil
	}
}

// authenticate checks GitLab's token, or GitHub's or Gitea's signature of the body, in constant time and memory.
func authenticate(header http.Header, body io.Reader, secret string) error {
	if token := header.Get("X-Gitlab-Token"); token != "" {
		// Digests are of one length, so the time does not tell the secret's either.
		if got, want := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(secret)); !hmac.Equal(got[:], want[:]) {
			return errors.New("its token is not the webhook's secret")
		}
		// Hanging up on a sender in mid-body would lose it the answer.
		_, err := io.Copy(io.Discard, body)
		return err
	}
	signature, err := hex.DecodeString(cmp.Or(strings.TrimPrefix(header.Get("X-Hub-Signature-256"), "sha256="), header.Get("X-Gitea-Signature")))
	if err != nil || len(signature) != sha256.Size {
		return errors.New("it has no signature or token; give the forge the webhook's secret")
	}
	mac := hmac.New(sha256.New, []byte(secret))
	if _, err := io.Copy(mac, body); err != nil {
		return fmt.Errorf("read its body: %w", err)
	}
	if !hmac.Equal(mac.Sum(nil), signature) {
		return errors.New("it was not signed with the webhook's secret")
	}
	return nil
}

// pacedBody bounds the work that large bodies cause before they are known to be the forge's.
type pacedBody struct {
	ctx  context.Context
	body io.Reader
	bulk *rate.Limiter
	read int
}

func (p *pacedBody) Read(buf []byte) (int, error) {
	n, err := p.body.Read(buf)
	if p.read += n; err == nil && p.read > freePayload {
		err = p.bulk.WaitN(p.ctx, n)
	}
	return n, err
}
