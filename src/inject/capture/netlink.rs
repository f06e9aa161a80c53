//! Writes the chains to the kernel as the nftables table `inet gunwale`.

use std::ffi::CStr;
use std::io;

use ipnet::IpNet;
use netlink_bindings::nftables::{
    Chained, CmpOps, FibFlags, MetaKeys, Nfgenmsg, PayloadBase, PushExprListAttrs, Registers,
    VerdictCode,
};
use netlink_bindings::traits::Pusher;
use netlink_bindings::utils::{finalize_nested_header, push_header, push_nested_header};
use netlink_socket2::NetlinkSocket;

use super::rules::{Chain, Match, Nat};

const TABLE: &CStr = c"gunwale";
const REGISTER: u32 = Registers::Reg1 as u32;
/// More sequence numbers than one transaction can use.
const MAX_MESSAGES: u32 = 256;

// These constants of the kernel's headers are missing from the crate, or have another value there.
const NFNL_SUBSYS_NFTABLES: u16 = 10;
const NFPROTO_INET: u8 = 1;
const NFPROTO_IPV4: u8 = 2;
const NFPROTO_IPV6: u8 = 10;
const NF_IP_PRI_NAT_DST: i32 = -100;
const NF_IP_PRI_NAT_SRC: i32 = 100;
const NFT_FIB_RESULT_ADDRTYPE: u32 = 3;
const NFTA_EXPR_DATA: u16 = 2;
const NFTA_REDIR_REG_PROTO_MIN: u16 = 1;
const NFTA_NAT_TYPE: u16 = 1;
const NFTA_NAT_FAMILY: u16 = 2;
const NFTA_NAT_REG_ADDR_MIN: u16 = 3;
const NFT_NAT_SNAT: u32 = 0;
const RTN_LOCAL: u32 = 2;
const IPPROTO_TCP: u8 = 6;

pub(super) fn replace_table(chains: &[Chain]) -> Result<(), String> {
    let mut socket = NetlinkSocket::new();
    let mut batch = Chained::new(socket.reserve_seq(MAX_MESSAGES));
    let mut boundary = Nfgenmsg::new();
    boundary.set_res_id(NFNL_SUBSYS_NFTABLES);
    let mut inet = Nfgenmsg::new();
    inet.nfgen_family = NFPROTO_INET;

    batch.request().op_batch_begin_do(&boundary);
    // The table is created first, because deleting a missing table fails the transaction.
    batch
        .request()
        .set_create()
        .op_newtable_do(&inet)
        .encode()
        .push_name(TABLE);
    batch
        .request()
        .op_deltable_do(&inet)
        .encode()
        .push_name(TABLE);
    batch
        .request()
        .set_create()
        .op_newtable_do(&inet)
        .encode()
        .push_name(TABLE);
    for chain in chains {
        let priority = match chain.nat {
            Nat::Redirect { .. } => NF_IP_PRI_NAT_DST,
            Nat::Source(_) => NF_IP_PRI_NAT_SRC,
        };
        (batch.request().set_create().op_newchain_do(&inet).encode())
            .push_table(TABLE)
            .push_name(chain.name)
            .push_type(c"nat")
            .nested_hook()
            .push_num(chain.hook as u32)
            .push_priority(priority)
            .end_nested();
        for bypass in chain.bypasses.iter().map(Some).chain([None]) {
            let mut rule = batch
                .request()
                .set_create()
                .set_append()
                .op_newrule_do(&inet);
            let attributes = rule.encode().push_table(TABLE).push_chain(chain.name);
            let list = Expressions(attributes.nested_expressions());
            let list = match bypass {
                Some(bypass) => list.matching(*bypass).accept(),
                None => (chain.conditions.iter().copied())
                    .fold(list, Expressions::matching)
                    .translate(chain.nat),
            };
            list.0.end_nested();
        }
    }
    batch.request().op_batch_end_do(&boundary);

    let batch = batch.finalize();
    let mut replies = (socket.request_chained(&batch)).map_err(|error| explain(&error))?;
    replies
        .recv_all()
        .map_err(|error| explain(error.as_io_error()))
}

fn explain(error: &io::Error) -> String {
    let fix = match error.kind() {
        io::ErrorKind::PermissionDenied => "run as root with the capability NET_ADMIN",
        _ => {
            "the node needs Linux 5.2 or later, with nf_tables, nft_nat, nft_redir and nft_fib_inet"
        }
    };
    format!("cannot write the nftables rules: {error}; {fix}")
}

/// The expressions of one rule. Each expression reads or writes the same register.
struct Expressions<P: Pusher>(PushExprListAttrs<P>);

impl<P: Pusher> Expressions<P> {
    fn matching(self, condition: Match) -> Self {
        match condition {
            Match::NotTcp => {
                (self.load_meta(MetaKeys::L4Proto)).compare(CmpOps::Neq, &[IPPROTO_TCP])
            }
            Match::Group(id) => {
                (self.load_meta(MetaKeys::Skgid)).compare(CmpOps::Eq, &id.to_ne_bytes())
            }
            Match::IsLocal(is_local) => {
                let operator = if is_local { CmpOps::Eq } else { CmpOps::Neq };
                (self.load_destination_type()).compare(operator, &RTN_LOCAL.to_ne_bytes())
            }
            Match::Ports(range) => (self.load_payload(PayloadBase::TransportHeader, 2, 2))
                .compare(CmpOps::Gte, &range.first.to_be_bytes())
                .compare(CmpOps::Lte, &range.last.to_be_bytes()),
            Match::Network(IpNet::V4(network)) => {
                let ends = [network.network(), network.broadcast()].map(|end| end.octets());
                self.destination_between(NFPROTO_IPV4, 16, ends)
            }
            Match::Network(IpNet::V6(network)) => {
                let ends = [network.network(), network.broadcast()].map(|end| end.octets());
                self.destination_between(NFPROTO_IPV6, 24, ends)
            }
        }
    }

    /// `offset` is where the family's header has the destination address.
    fn destination_between<const N: usize>(
        self,
        family: u8,
        offset: u32,
        [first, last]: [[u8; N]; 2],
    ) -> Self {
        self.load_meta(MetaKeys::Nfproto)
            .compare(CmpOps::Eq, &[family])
            .load_payload(PayloadBase::NetworkHeader, offset, N as u32)
            .compare(CmpOps::Gte, &first)
            .compare(CmpOps::Lte, &last)
    }

    fn load_meta(self, key: MetaKeys) -> Self {
        let meta = self.0.nested_elem().nested_data_meta();
        let meta = meta.push_dreg(REGISTER).push_key(key as u32);
        Self(meta.end_nested().end_nested())
    }

    fn load_payload(self, base: PayloadBase, offset: u32, length: u32) -> Self {
        let payload = self.0.nested_elem().nested_data_payload();
        let payload = payload.push_dreg(REGISTER).push_base(base as u32);
        let payload = payload.push_offset(offset).push_len(length);
        Self(payload.end_nested().end_nested())
    }

    fn load_destination_type(self) -> Self {
        let fib = self.0.nested_elem().nested_data_fib().push_dreg(REGISTER);
        let fib = fib.push_result(NFT_FIB_RESULT_ADDRTYPE);
        let fib = fib.push_flags(FibFlags::Daddr as u32);
        Self(fib.end_nested().end_nested())
    }

    fn compare(self, operator: CmpOps, value: &[u8]) -> Self {
        let cmp = self.0.nested_elem().nested_data_cmp();
        let cmp = cmp.push_sreg(REGISTER).push_op(operator as u32);
        let cmp = cmp.nested_data().push_value(value).end_nested();
        Self(cmp.end_nested().end_nested())
    }

    fn accept(self) -> Self {
        let immediate = self.0.nested_elem().nested_data_immediate();
        let data = immediate
            .push_dreg(Registers::RegVerdict as u32)
            .nested_data();
        let verdict = data.nested_verdict().push_code(VerdictCode::Accept as u32);
        Self(verdict.end_nested().end_nested().end_nested().end_nested())
    }

    fn translate(self, nat: Nat) -> Self {
        match nat {
            Nat::Redirect { port } => (self.load_value(&port.to_be_bytes()))
                .untyped(c"redir", &[(NFTA_REDIR_REG_PROTO_MIN, REGISTER)]),
            Nat::Source(address) => {
                let attributes = [
                    (NFTA_NAT_TYPE, NFT_NAT_SNAT),
                    (NFTA_NAT_FAMILY, NFPROTO_IPV4.into()),
                    (NFTA_NAT_REG_ADDR_MIN, REGISTER),
                ];
                (self.load_value(&address.octets())).untyped(c"nat", &attributes)
            }
        }
    }

    fn load_value(self, value: &[u8]) -> Self {
        let immediate = self.0.nested_elem().nested_data_immediate();
        let data = immediate.push_dreg(REGISTER).nested_data();
        Self(
            data.push_value(value)
                .end_nested()
                .end_nested()
                .end_nested(),
        )
    }

    /// The crate has no type for the attributes of `redir`.
    fn untyped(self, name: &CStr, attributes: &[(u16, u32)]) -> Self {
        let mut expression = self.0.nested_elem().push_name(name);
        let bytes = expression.as_vec_mut();
        let start = push_nested_header(bytes, NFTA_EXPR_DATA);
        for &(kind, value) in attributes {
            push_header(bytes, kind, 4);
            bytes.extend(value.to_be_bytes());
        }
        finalize_nested_header(bytes, start);
        Self(expression.end_nested())
    }
}
