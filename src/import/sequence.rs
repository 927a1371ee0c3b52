//! Folds several lists into one that keeps the order of each.

#[derive(Debug, PartialEq)]
pub enum Aligned<A, B> {
    Left(A),
    Right(B),
    Both(A, B),
}

/// Both lists in full and in order, with as many items paired as can be.
pub fn align<A, B>(
    left: Vec<A>,
    right: Vec<B>,
    pairs: impl Fn(&A, &B) -> bool,
) -> Vec<Aligned<A, B>> {
    // How many pairs the two tails can make.
    let mut most = vec![vec![0_u32; right.len() + 1]; left.len() + 1];
    for (i, one) in left.iter().enumerate().rev() {
        for (j, other) in right.iter().enumerate().rev() {
            let paired = most[i + 1][j + 1] + u32::from(pairs(one, other));
            most[i][j] = paired.max(most[i + 1][j]).max(most[i][j + 1]);
        }
    }
    let mut aligned = Vec::new();
    let mut right = right.into_iter().enumerate().peekable();
    for (i, one) in left.into_iter().enumerate() {
        let goes_first =
            |(j, other): &(usize, B)| !pairs(&one, other) && most[i][j + 1] > most[i + 1][*j];
        while let Some((_, other)) = right.next_if(goes_first) {
            aligned.push(Aligned::Right(other));
        }
        aligned.push(match right.next_if(|(_, other)| pairs(&one, other)) {
            Some((_, other)) => Aligned::Both(one, other),
            None => Aligned::Left(one),
        });
    }
    aligned.extend(right.map(|(_, other)| Aligned::Right(other)));
    aligned
}
