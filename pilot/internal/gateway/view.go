package gateway

import (
	"cmp"
	"errors"
	"iter"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/smallset"
	"github.com/pilotd/pilotd/pilot/internal/translate/gatewayapi"
)

// input is something that units have read.
type input struct {
	id      model.ObjectID
	readers smallset.Set[*unit]
	// stop, unless nil, ends the news of it.
	stop func()
}

func (in *input) Key() model.ObjectID { return in.id }

func (c *Controller) readersOf(id model.ObjectID) iter.Seq[*unit] {
	return cmp.Or(c.inputs.Get(id), &input{}).readers.All()
}

// view is a gatewayapi.View that notes what one unit reads. The Controller's mutex must be held.
type view struct {
	*Controller
	reader *unit
	read   map[*input]bool
	// pending means that it needed an object which has yet to be read.
	pending bool
}

var errMissing = errors.New("it does not exist")

func hostID(host string) model.ObjectID { return model.ObjectID{Kind: "host", Name: host} }

// note comes before the reading, so that no change is missed. follow may be nil.
func (v *view) note(id model.ObjectID, follow func() (stop func())) *input {
	in := v.inputs.Get(id)
	if in == nil {
		in = &input{id: id}
		if follow != nil {
			in.stop = follow()
		}
		v.inputs.Put(in)
	}
	v.read[in] = true
	in.readers.Put(v.reader, true)
	return in
}

func (c *Controller) forgetReader(in *input, reader *unit) {
	if in.readers.Put(reader, false); !in.readers.Empty() {
		return
	}
	c.inputs.Delete(in.id)
	if in.stop != nil {
		in.stop()
	}
}

// forTranslation takes nil for an object that does not exist.
func forTranslation(object *config.Object) gatewayapi.Object {
	if object == nil {
		return gatewayapi.Object{}
	}
	return gatewayapi.Object{Source: object.Source(), Resource: object.Resource()}
}

func (v *view) Object(id model.ObjectID) gatewayapi.Object {
	if id != v.reader.id { // A unit is always translated after a change to its own object.
		v.note(id, nil)
	}
	return forTranslation(cmp.Or(v.units.Get(id), &unit{}).object)
}

func (v *view) Listed(listing model.ObjectID) (objects []gatewayapi.Object) {
	v.note(listing, nil)
	for u := range v.listings[listing] {
		objects = append(objects, forTranslation(u.object))
	}
	slices.SortFunc(objects, func(first, second gatewayapi.Object) int {
		a, b := first.Source, second.Source
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Ref.Namespace, b.Ref.Namespace), cmp.Compare(a.Ref.Name, b.Ref.Name))
	})
	return objects
}

func (v *view) Referent(id model.ObjectID) (metav1.Object, error) {
	inbox := &v.inbox
	v.note(id, func() func() { return v.Referents.Follow(id, func() { inbox.postChange(id) }) })
	state := v.Referents.Get(id)
	v.pending = v.pending || state.Pending
	if state.Object == nil {
		return nil, cmp.Or(state.Err, errMissing)
	}
	return state.Object, nil
}

func (v *view) Service(host string) *model.DescribedService {
	in := v.note(hostID(host), nil)
	if services := v.ServicesOf(host); len(services) > 0 {
		in.id.Name = services[0].Host // It is the same text, and in memory anyway.
		return services[0]
	}
	return nil
}
