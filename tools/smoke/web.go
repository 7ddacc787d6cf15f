package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os/signal"
	"regexp"
	"syscall"
	"time"
)

// page is what serveWeb answers.
type page struct {
	Name string `json:"name"`
	// Caller is the identity that the sidecar vouches for, and empty without mutual TLS.
	Caller string `json:"caller"`
}

// A sidecar puts its own element last in X-Forwarded-Client-Cert.
var callerURI = regexp.MustCompile(`;URI=([^;,]+)[^,]*$`)

func serveWeb(address, name string) error {
	server := &http.Server{Addr: address, ReadHeaderTimeout: 10 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := page{Name: name}
		if found := callerURI.FindStringSubmatch(r.Header.Get("X-Forwarded-Client-Cert")); found != nil {
			answer.Caller = found[1]
		}
		_ = json.NewEncoder(w).Encode(answer) // it fails only if the caller has gone
	})}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, func() { server.Close() })
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func getOnce(url string) (name, detail string, err error) {
	response, err := (&http.Client{Timeout: 5 * time.Second}).Get(url)
	if err != nil {
		return "", "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", "", fmt.Errorf("GET %s: %s", url, response.Status)
	}
	var answer page
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return "", "", err
	}
	if answer.Caller == "" {
		return "", "", fmt.Errorf("%s was called in plaintext", answer.Name)
	}
	return answer.Name, "to " + answer.Caller, nil
}
