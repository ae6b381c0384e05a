package api

import "fmt"

// The routes that concern joined machines.
const (
	MakeToken      Unary[MakeTokenRequest, MakeTokenReply] = "/quad.api.Members/MakeToken"
	ListMembers    Unary[ListMembersRequest, Roll]         = "/quad.api.Members/ListMembers"
	InspectMembers Unary[InspectRequest, Inspections]      = "/quad.api.Members/InspectMembers"
	RevokeMember   Unary[MemberRequest, Done]              = "/quad.api.Members/RevokeMember"
	RemoveMember   Unary[MemberRequest, Done]              = "/quad.api.Members/RemoveMember"
)

// ParseRoles reads what Roles.Word writes.
func ParseRoles(word string) (*Roles, error) {
	for _, roles := range []*Roles{{Compute: true}, {Login: true}, {Compute: true, Login: true}} {
		if roles.Word() == word {
			return roles, nil
		}
	}
	return nil, fmt.Errorf("there is no role %.40q; choose compute, login or both", word)
}

// Word is "compute", "login" or "both".
func (r *Roles) Word() string {
	switch {
	case !r.GetLogin():
		return "compute"
	case !r.GetCompute():
		return "login"
	default:
		return "both"
	}
}
