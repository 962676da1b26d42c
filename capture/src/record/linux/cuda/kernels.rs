//! What a kernel's symbol says of its name and its parameters.

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};
use trace_lint_preload::wire::cuda::IN_ALLOCATION;
use trace_lint_trace::api::constants::*;

use crate::record::linux::index::{self, Argument};
use crate::record::linux::log::Record;

/// The kernels of template libraries nest far deeper than the default allows.
const MAX_NESTING: u32 = 256;

pub struct Kernel {
    /// As the symbol of its host stub demangles.
    pub signature: String,
    /// Without namespaces and template arguments.
    pub short_name: String,
    /// The offset of each, and whether it is declared as a pointer if that is known.
    parameters: Vec<(u64, Option<bool>)>,
}

fn demangle(symbol: &str, options: DemangleOptions) -> Option<String> {
    // A plain name such as `f` would pass for a type.
    symbol.starts_with("_Z").then_some(())?;
    let parsed =
        Symbol::new_with_options(symbol, &ParseOptions::default().recursion_limit(MAX_NESTING));
    parsed.ok()?.demangle(&options.recursion_limit(MAX_NESTING)).ok()
}

/// Each character with the number of brackets around it. A bracket counts as inside.
fn with_depth(text: &str) -> impl Iterator<Item = (usize, char, u32)> {
    text.char_indices().scan(0u32, |depth, (position, character)| {
        *depth += u32::from("<([{".contains(character));
        let own = *depth;
        *depth = depth.saturating_sub(">)]}".contains(character).into());
        Some((position, character, own))
    })
}

/// `add` for `void ns::add<float>(float*)`.
pub fn short_name(signature: &str) -> String {
    let outside: String = with_depth(signature).filter(|it| it.2 == 0).map(|it| it.1).collect();
    outside.trim_end().rsplit([' ', ':']).next().unwrap_or_default().to_owned()
}

fn parameter_types(signature: &str) -> Option<Vec<&str>> {
    let (open, ..) =
        with_depth(signature).filter(|&(_, it, depth)| (it, depth) == ('(', 1)).last()?;
    let list = signature[open + 1..].strip_suffix(')')?;
    let commas = with_depth(list).filter(|&(_, it, depth)| (it, depth) == (',', 0)).map(|it| it.0);
    let mut start = 0;
    let next = |end| list[std::mem::replace(&mut start, end + 1)..end].trim();
    Some(commas.chain([list.len()]).map(next).filter(|name| !name.is_empty()).collect())
}

fn argument(index: u64, declared: &str) -> Argument {
    let is_qualifier = |word| matches!(word, "const" | "restrict" | "volatile");
    let pointer =
        declared.rsplit_once('*').filter(|(_, own)| own.split_whitespace().all(is_qualifier));
    let (space, qualifiers) =
        pointer.map_or((CL_KERNEL_ARG_ADDRESS_PRIVATE, 0), |(target, own)| {
            let is_const = target
                .split(' ')
                .rev()
                .take_while(|word| is_qualifier(word))
                .any(|it| it == "const");
            let qualifiers = (u64::from(is_const) * CL_KERNEL_ARG_TYPE_CONST)
                | (u64::from(own.contains("restrict")) * CL_KERNEL_ARG_TYPE_RESTRICT);
            (CL_KERNEL_ARG_ADDRESS_GLOBAL, qualifiers)
        });
    let numbers = [index, space, CL_KERNEL_ARG_ACCESS_NONE, qualifiers];
    Argument { numbers, type_name: declared.to_owned(), name: String::new() }
}

impl Kernel {
    /// With its row for the trace.
    pub fn from_record(record: Record) -> (Self, index::Kernel) {
        let symbol = String::from_utf8_lossy(record.blob(3, 0).unwrap_or_default());
        let layout: Option<Vec<u64>> =
            record.blob(3, 1).map(|bytes| Record(bytes).words().collect());
        Self::new(&symbol, record.word(2), layout.as_ref().map(|words| words.as_chunks().0))
    }

    /// `layout` has the offset and size of each parameter.
    fn new(symbol: &str, limit: u64, layout: Option<&[[u64; 2]]>) -> (Self, index::Kernel) {
        let signature = demangle(symbol, DemangleOptions::new());
        let name = demangle(symbol, DemangleOptions::new().no_params().no_return_type());
        let name = name.unwrap_or_else(|| symbol.to_owned());
        // The types of a parameter pack are not printed one by one.
        let types =
            signature.as_deref().filter(|_| !symbol.contains("Dp")).and_then(parameter_types);
        let mut arguments: Vec<_> =
            (0..).zip(types.unwrap_or_default()).map(|(at, it)| argument(at, it)).collect();
        let is_pointer = |argument: &Argument| argument.numbers[1] == CL_KERNEL_ARG_ADDRESS_GLOBAL;
        let fits =
            |(argument, &[_, size]): (&Argument, &[u64; 2])| size == 8 || !is_pointer(argument);
        if layout
            .is_some_and(|it| it.len() != arguments.len() || !arguments.iter().zip(it).all(fits))
        {
            arguments.clear();
        }
        let layout = layout.unwrap_or_default();
        let declared =
            |(at, &[offset, _]): (usize, &[u64; 2])| (offset, arguments.get(at).map(is_pointer));
        let kernel = Self {
            parameters: layout.iter().enumerate().map(declared).collect(),
            short_name: short_name(&name),
            signature: signature.unwrap_or_else(|| name.clone()),
        };
        let count = layout.len().max(arguments.len()) as u64;
        (kernel, index::Kernel { name, numbers: [count, limit, 0, 0, 0, 0], arguments })
    }

    /// Takes the logged pairs of a launch's two lists, and returns those for the trace. A word that
    /// lies in an allocation and is not declared as a pointer counts as one inside a structure.
    pub fn pointers(&self, words: &[[u64; 2]], embedded: &[[u64; 2]]) -> [Vec<[u64; 2]>; 2] {
        let (mut pointers, mut embedded) = (Vec::new(), embedded.to_vec());
        for &[position, value] in words {
            let index = position & !IN_ALLOCATION;
            match (self.parameters.get(index as usize), position & IN_ALLOCATION != 0) {
                (Some((_, Some(true))), _) | (Some((_, None)), true) => {
                    pointers.push([index, value])
                }
                (Some(&(offset, Some(false))), true) => embedded.push([offset, value]),
                _ => {}
            }
        }
        embedded.sort_unstable();
        [pointers, embedded]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const THREE_WORDS: Option<&[[u64; 2]]> = Some(&[[0, 8], [8, 8], [16, 8]]);

    fn declarations(symbol: &str) -> Vec<(bool, bool)> {
        let flags = |Argument { numbers: [_, space, _, qualifiers], .. }| {
            (space == CL_KERNEL_ARG_ADDRESS_GLOBAL, qualifiers & CL_KERNEL_ARG_TYPE_CONST != 0)
        };
        Kernel::new(symbol, 0, THREE_WORDS).1.arguments.into_iter().map(flags).collect()
    }

    #[test]
    fn names_lose_their_return_type_and_parameters() {
        for (symbol, name, short) in [
            ("_ZN2ns3addIfEEvPKT_PS1_m", "ns::add<float>", "add"),
            ("_ZN12_GLOBAL__N_14stepEPf", "(anonymous namespace)::step", "step"),
            ("f", "f", "f"),
            ("_Z9truncated", "truncated", "truncated"),
        ] {
            let (kernel, row) = Kernel::new(symbol, 0, None);
            assert_eq!((&*row.name, &*kernel.short_name), (name, short));
        }
    }

    #[test]
    fn only_what_a_pointer_points_to_makes_it_const() {
        let (written, read, other) = ((true, false), (true, true), (false, false));
        assert_eq!(declarations("_ZN2ns3addIfEEvPKT_PS1_m"), [read, written, other]);
        // `const float**`, `float* const*`, a pointer to a function.
        assert_eq!(declarations("_Z1kPPKfPKPfPFviE"), [written, read, other]);
        // `Pair<int*, int*>`, a pointer to one, a pointer to `Pair<const int, const int>`.
        assert_eq!(declarations("_Z1k4PairIPiS0_EPS1_PS_IKiS3_E"), [other, written, written]);
    }

    #[test]
    fn types_that_do_not_fit_the_driver_are_unknown() {
        for symbol in ["plain", "_Z1kPf", "_Z1kIJifiEEvDpPKT_"] {
            assert_eq!(declarations(symbol), [], "{symbol}");
        }
    }

    #[test]
    fn no_number_is_kept() {
        let words = [[0, 0x10], [1 | IN_ALLOCATION, 0x20], [2, 0x30]];
        let pointers = |symbol| Kernel::new(symbol, 0, THREE_WORDS).0.pointers(&words, &[]);
        assert_eq!(pointers("plain"), [vec![[1, 0x20]], vec![]]);
        assert_eq!(pointers("_Z1kPfmd"), [vec![[0, 0x10]], vec![[8, 0x20]]]);
    }
}
