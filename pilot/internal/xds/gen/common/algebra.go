package common

import rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"

// algebra is the logic that principals and permissions share, in types that they do not.
type algebra[T any] struct {
	always  func() T
	not     func(T) T
	and, or func([]T) T
}

// narrow adds a condition to every one of some alternatives.
func (logic algebra[T]) narrow(alternatives []T, condition T) []T {
	return []T{logic.and([]T{logic.or(alternatives), condition})}
}

var (
	principals = algebra[*rbacv3.Principal]{
		always: func() *rbacv3.Principal { return &rbacv3.Principal{Identifier: &rbacv3.Principal_Any{Any: true}} },
		not: func(p *rbacv3.Principal) *rbacv3.Principal {
			return &rbacv3.Principal{Identifier: &rbacv3.Principal_NotId{NotId: p}}
		},
		and: func(ids []*rbacv3.Principal) *rbacv3.Principal {
			return &rbacv3.Principal{Identifier: &rbacv3.Principal_AndIds{AndIds: &rbacv3.Principal_Set{Ids: ids}}}
		},
		or: func(ids []*rbacv3.Principal) *rbacv3.Principal {
			return &rbacv3.Principal{Identifier: &rbacv3.Principal_OrIds{OrIds: &rbacv3.Principal_Set{Ids: ids}}}
		},
	}
	permissions = algebra[*rbacv3.Permission]{
		always: func() *rbacv3.Permission { return &rbacv3.Permission{Rule: &rbacv3.Permission_Any{Any: true}} },
		not: func(p *rbacv3.Permission) *rbacv3.Permission {
			return &rbacv3.Permission{Rule: &rbacv3.Permission_NotRule{NotRule: p}}
		},
		and: func(rules []*rbacv3.Permission) *rbacv3.Permission {
			return &rbacv3.Permission{Rule: &rbacv3.Permission_AndRules{AndRules: &rbacv3.Permission_Set{Rules: rules}}}
		},
		or: func(rules []*rbacv3.Permission) *rbacv3.Permission {
			return &rbacv3.Permission{Rule: &rbacv3.Permission_OrRules{OrRules: &rbacv3.Permission_Set{Rules: rules}}}
		},
	}
)
