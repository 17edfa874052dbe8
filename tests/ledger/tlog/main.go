// Checks VIGIL's checkpoints and proofs, read as JSON from standard input, with Go's own
// transparency-log packages.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

type claims struct {
	Key         string
	Checkpoints []string
	Inclusion   []struct {
		Seq, Size int64
		Entry     string
		Hashes    tlog.RecordProof
	}
	Consistency []struct {
		OldSize int64 `json:"old_size"`
		Size    int64
		Hashes  tlog.TreeProof
	}
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	var given claims
	must(json.NewDecoder(os.Stdin).Decode(&given))
	verifier, err := note.NewVerifier(given.Key)
	must(err)

	roots := map[int64]tlog.Hash{}
	for _, signed := range given.Checkpoints {
		opened, err := note.Open([]byte(signed), note.VerifierList(verifier))
		must(err)
		// tlog.ParseTree knows only the origin of Go's checksum database.
		var origin, root string
		var size int64
		_, err = fmt.Sscanf(opened.Text, "%s\n%d\n%s\n", &origin, &size, &root)
		must(err)
		roots[size], err = tlog.ParseHash(root)
		must(err)
	}
	for _, p := range given.Inclusion {
		leaf := tlog.RecordHash([]byte(p.Entry))
		must(tlog.CheckRecord(p.Hashes, p.Size, roots[p.Size], p.Seq-1, leaf))
	}
	for _, p := range given.Consistency {
		must(tlog.CheckTree(p.Hashes, p.Size, roots[p.Size], p.OldSize, roots[p.OldSize]))
	}
	fmt.Println(len(roots), len(given.Inclusion), len(given.Consistency))
}
